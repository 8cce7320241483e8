//! Sorts the arguments that a user wrote for a CLI's one-shot mode, which is not how it runs here.

/// The words of a CLI's one-shot mode that would undo our own flags, or that its server refuses.
pub struct OneShotFlags {
    pub switches: &'static [&'static str],
    pub with_value: &'static [&'static str],
}

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub kept: Vec<String>,
    pub ignored: Vec<String>,
    /// The value of `--model`, for requests that leave the choice open.
    pub model: Option<String>,
}

impl Arguments {
    pub fn sort(
        OneShotFlags { switches, with_value }: &OneShotFlags,
        arguments: &[String],
    ) -> Self {
        let mut sorted = Self::default();
        let mut rest = arguments.iter().cloned();
        while let Some(argument) = rest.next() {
            let (flag, attached) = match argument.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (argument.as_str(), None),
            };
            if matches!(flag, "-m" | "--model") {
                sorted.model = attached.or_else(|| rest.next());
            } else if switches.contains(&flag) || with_value.contains(&flag) {
                let value = (with_value.contains(&flag) && attached.is_none()).then(|| rest.next());
                sorted.ignored.push(argument);
                sorted.ignored.extend(value.flatten());
            } else {
                sorted.kept.push(argument);
            }
        }
        sorted
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FLAGS: OneShotFlags =
        OneShotFlags { switches: &["exec"], with_value: &["-s", "--color"] };

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_one_shot_command_line_keeps_only_what_a_server_takes() {
        let sorted = Arguments::sort(&FLAGS, &words("exec -s all -m big -c a=b --color=never"));
        let (kept, ignored) = (words("-c a=b"), words("exec -s all --color=never"));
        assert_eq!(sorted, Arguments { kept, ignored, model: Some("big".into()) });
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_argument_goes_unaccounted_for(
            arguments in prop::collection::vec("exec|--color|--color=2|--x|[a-z=]{0,4}", 0..8),
        ) {
            let sorted = Arguments::sort(&FLAGS, &arguments);
            prop_assert_eq!(sorted.kept.len() + sorted.ignored.len(), arguments.len());
            prop_assert!(!sorted.kept.contains(&"exec".into()));
        }
    }
}
