//! What a benchmark with a `main` of its own needs.

/// A command line of `--flag`, `--flag value` and `--flag=value`.
#[derive(Debug)]
pub struct Flags {
    rest: std::vec::IntoIter<String>,
    flag: String,
    attached: Option<String>,
}

impl Flags {
    /// Takes the arguments after the program's name.
    pub fn new(arguments: Vec<String>) -> Self {
        Self { rest: arguments.into_iter(), flag: String::new(), attached: None }
    }

    /// Passes over the `--bench` that Cargo adds.
    pub fn next_flag(&mut self) -> Option<String> {
        let argument = self.rest.find(|argument| argument != "--bench")?;
        (self.flag, self.attached) = match argument.split_once('=') {
            Some((flag, value)) => (flag.to_owned(), Some(value.to_owned())),
            None => (argument, None),
        };
        Some(self.flag.clone())
    }

    /// The last flag's value.
    pub fn value(&mut self) -> Result<String, String> {
        let value = self.attached.take().or_else(|| self.rest.next());
        value.filter(|it| !it.starts_with("--")).ok_or(format!("{} needs a value", self.flag))
    }

    /// The last flag's value, as a whole number.
    pub fn number(&mut self) -> Result<usize, String> {
        let text = self.value()?;
        text.parse().map_err(|_| format!("{} needs a whole number, not `{text}`", self.flag))
    }
}

/// Tokio catches a task's panic, which would hide a failed check or leave the writer waiting.
pub fn exit_on_any_panic() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(1);
    }));
}
