//! The names of a kernel's parameters, which only its source has. They adorn messages and decide nothing.

use crate::cpp::{is_word, tokens};

const TYPE_WORDS: &[&str] =
    &["char", "short", "int", "long", "unsigned", "signed", "float", "double", "bool"];
const QUALIFIERS: &[&str] =
    &["const", "volatile", "struct", "__restrict__", "__restrict", "__grid_constant__"];

/// The names in the definition of `kernel` that has `count` parameters; none if overloads disagree.
pub fn parameter_names(source: &str, kernel: &str, count: usize) -> Option<Vec<Option<String>>> {
    let tokens: Vec<&str> = tokens(source, false).iter().map(|token| token.text).collect();
    let starts = (0..tokens.len()).filter(|&at| tokens[at..].starts_with(&[kernel, "("]));
    let mut lists =
        starts.filter_map(|at| defined_parameters(&tokens[at + 2..])).filter(|list| list.len() == count);
    let first = lists.next()?;
    lists.all(|other| other == first).then_some(first)
}

/// Reads a parameter list from after its opening bracket, if a body follows it.
fn defined_parameters(tokens: &[&str]) -> Option<Vec<Option<String>>> {
    let (mut names, mut words, mut depth, mut default) = (Vec::new(), Vec::new(), 0u32, false);
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            "," | ")" if depth == 0 => {
                let named =
                    matches!(words[..], [.., before, last] if before != ":" && !TYPE_WORDS.contains(&last));
                names.push(words.last().filter(|_| named).map(|name: &&str| name.to_string()));
                if token == ")" {
                    return (tokens.get(at + 1) == Some(&"{")).then_some(names);
                }
                (words, default) = (Vec::new(), false);
            }
            ";" | "#" => return None,
            "(" | "[" | "<" => depth += 1,
            ")" | "]" | ">" => depth = depth.checked_sub(1)?,
            "=" if depth == 0 => default = true,
            _ if depth > 0 || default || QUALIFIERS.contains(&token) => {}
            _ if token == ":" || token.starts_with(is_word) => words.push(token),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(source: &str, count: usize) -> Option<String> {
        let names = parameter_names(source, "k", count)?;
        Some(names.iter().map(|name| name.as_deref().unwrap_or("?")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn reads_names_through_comments_templates_and_defaults() {
        let source = "\u{feff}// k(int old) {\r\n__global__ void k(float*);\r\n__global__ void __launch_bounds__(1, 2)\tk(
            const float * __restrict__ größe, /* a, b */ Pair<int, int> pair, float rows[4], unsigned int, ns::T, int n = f(1, 2)) {}";
        assert_eq!(names(source, 6).unwrap(), "größe pair rows ? ? n");
        assert_eq!(names(source, 1), None);
    }

    #[test]
    fn a_string_opens_no_comment() {
        assert_eq!(names("auto all = \"src/*\"; void k(int n) {}", 1).unwrap(), "n");
    }

    #[test]
    fn overloads_that_disagree_give_no_names() {
        assert_eq!(names("void k(int a) {} void k(float b) {}", 1), None);
    }
}
