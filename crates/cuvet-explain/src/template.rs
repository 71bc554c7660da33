//! Sentences with conditions and blanks: `[windows] Build for {gpu_arch|this GPU}.`

use crate::facts::Facts;

/// The conditions in brackets at the start, and the rest.
pub(crate) fn split_conditions(sentence: &str) -> (&str, &str) {
    sentence.strip_prefix('[').and_then(|rest| rest.split_once("] ")).unwrap_or(("", sentence))
}

/// The sentence filled in; `None` if a condition fails, or a blank has neither a fact nor a default.
pub(crate) fn fill(sentence: &str, facts: &Facts) -> Option<String> {
    let (conditions, sentence) = split_conditions(sentence);
    if !facts.satisfy(conditions) {
        return None;
    }
    let mut parts = sentence.split('{');
    let mut filled = parts.next()?.to_owned();
    for part in parts {
        match part.split_once('}').filter(|_| part.starts_with(char::is_lowercase)) {
            Some((blank, rest)) => {
                let (name, default) = blank.split_once('|').map_or((blank, None), |(n, d)| (n, Some(d)));
                let value = facts.get(name);
                // A default in place of a name is prose, and sheds the quotes that the name would have.
                let prose = value.is_none()
                    && default?.contains(' ')
                    && rest.starts_with('`')
                    && filled.ends_with('`');
                filled.truncate(filled.len() - usize::from(prose));
                filled.extend([value.or(default)?, &rest[usize::from(prose)..]]);
            }
            None => filled.extend(["{", part]),
        }
    }
    Some(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_and_conditions() {
        let mut facts = Facts::default();
        facts.set("call", "cuInit");
        let filled = |sentence| fill(sentence, &facts);
        assert_eq!(filled("[call~^cuI !gpu] `{call}` { … }"), Some("`cuInit` { … }".to_owned()));
        assert_eq!(filled("`{symbol|the function}` on {gpu|XY}").unwrap(), "the function on XY");
        assert_eq!([filled("[gpu] a"), filled("a {gpu}")], [None, None]);
    }
}
