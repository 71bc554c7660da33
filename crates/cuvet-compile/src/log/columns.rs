//! From the compiler's caret to a column of the user's line.
//!
//! nvcc echoes a line as the preprocessor left it: macros expanded, comments gone, blanks merged. The tokens
//! that both lines share, in order, say where the caret belongs.

use crate::cpp::{Token, tokens};

/// Aligning takes the product of the two lengths.
const MOST_PAIRS: usize = 1 << 20;

/// The column in `line`, from 1, of what byte `caret` of `echo` came from.
pub(crate) fn column(line: &str, echo: &str, caret: usize) -> Option<u32> {
    let (own, echoed) = (tokens(line, false), tokens(echo, false));
    let target = echoed.iter().position(|token| token.range().end > caret).or(echoed.len().checked_sub(1))?;
    let same = own.len() == echoed.len() && own.iter().zip(&echoed).all(|(a, b)| a.text == b.text);
    let index = if same { target } else { align(&own, &echoed, target)? };
    Some(line[..own.get(index)?.start].chars().count() as u32 + 1)
}

fn align(own: &[Token], echoed: &[Token], target: usize) -> Option<usize> {
    let width = echoed.len() + 1;
    let mut common = vec![0u16; Some((own.len() + 1) * width).filter(|pairs| *pairs <= MOST_PAIRS)?];
    // A shared word is better evidence than a shared bracket, of which macros bring plenty.
    let weight =
        |i: usize, j: usize| (own[i].text == echoed[j].text).then(|| 1 + 2 * u16::from(own[i].is_word()));
    for i in (0..own.len()).rev() {
        for j in (0..echoed.len()).rev() {
            let matched = weight(i, j).map_or(0, |weight| weight + common[(i + 1) * width + j + 1]);
            common[i * width + j] = matched.max(common[(i + 1) * width + j]).max(common[i * width + j + 1]);
        }
    }
    // A token with no partner came from a macro, which stands right after the last pair.
    let (mut i, mut j, mut after_pair) = (0, 0, 0);
    while i < own.len() && j <= target {
        let here = common[i * width + j];
        if weight(i, j).is_some_and(|weight| here == weight + common[(i + 1) * width + j + 1]) {
            if j == target {
                return Some(i);
            }
            (i, j, after_pair) = (i + 1, j + 1, i + 1);
        } else if here == common[i * width + j + 1] {
            j += 1;
        } else {
            i += 1;
        }
    }
    Some(after_pair.min(own.len().checked_sub(1)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column_of(line: &str, echo: &str, word: &str) -> Option<u32> {
        column(line, echo, echo.find(word).unwrap())
    }

    #[test]
    fn survives_the_preprocessor() {
        assert_eq!(column_of("\t/* é漢 */ d[0]=zz;", "  \t/* é漢 */ d[0]=zz;", "zz"), Some(16));
        assert_eq!(column_of("\t/* é漢 */ d[0]  =zz;", "        d[0] =zz;", "zz"), Some(18));
        assert_eq!(
            column_of("__global__ void k(T x)", "  __attribute__((global)) void k(T x)", "T"),
            Some(19)
        );
        assert_eq!(column_of("a = BAD + 1;", "  a = (oops * 2) + 1;", "oops"), Some(5));
        assert_eq!(column_of("", "  x", "x"), None);
    }
}
