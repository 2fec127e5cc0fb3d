//! A profile in Chrome's trace event format. It is written by hand: `serde_json` makes numbers comparable with its
//! `Value`, which breaks the inference of types in every program that depends on it, even through this crate.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::session::Span;
use super::{Activity, Profile, Track};
use crate::{Error, Result};

fn row(track: Track) -> (usize, String) {
    match track {
        Track::Thread(number) => (2 * number + 2, format!("host thread {number}")),
        Track::Lane(0) => (1, "device".to_owned()),
        Track::Lane(lane) => (2 * lane + 1, format!("stream {lane}")),
    }
}

fn quoted(text: &str) -> String {
    let escaped = |letter: char| {
        if letter < ' ' || "\"\\".contains(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

fn event(span: &Span) -> String {
    let at = |place: &str| format!(r#""at":{}"#, quoted(place));
    let (category, name, details) = match &span.activity {
        Activity::Stage(kernel, stage, groups) => {
            let place = kernel.stages[*stage].location.as_ref().map_or("serial code".to_owned(), ToString::to_string);
            ("kernel", kernel.name.clone(), format!(r#"{},"groups":{groups}"#, at(&place)))
        }
        Activity::Whole(kernel) => ("kernel", kernel.name.clone(), at(&kernel.location.to_string())),
        Activity::Transfer(kind, bytes) => ("transfer", kind.to_string(), format!(r#""bytes":{bytes}"#)),
        Activity::Wait(what, caller) => {
            ("wait", what.replace('`', ""), at(&format!("{}:{}", caller.file(), caller.line())))
        }
        Activity::Compile(kernel) => ("compile", format!("compile {kernel}"), String::new()),
    };
    let ([start, duration], row) =
        ([span.start, span.duration].map(|time| time.as_secs_f64() * 1e6), row(span.track).0);
    let name = quoted(&name);
    format!(
        r#"{{"ph":"X","pid":1,"tid":{row},"cat":"{category}","name":{name},"ts":{start:.3},"dur":{duration:.3},"args":{{{details}}}}}"#
    )
}

impl Profile {
    /// Writes a Chrome trace, which <https://ui.perfetto.dev> opens. It has a row for each host thread and each stream.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn write_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let written = File::create(path).and_then(|file| self.write_events(BufWriter::new(file)));
        written.map_err(|error| Error::system(format!("writing the trace `{}`", path.display()), error))
    }

    fn write_events(&self, mut out: impl Write) -> io::Result<()> {
        let label = |kind, row: usize, name: &str| {
            format!(r#"{{"ph":"M","pid":1,"tid":{row},"name":"{kind}","args":{{"name":{}}}}}"#, quoted(name))
        };
        let rows: BTreeSet<Track> = self.spans.iter().map(|span| span.track).collect();
        let labels = rows.into_iter().map(row).map(|(row, name)| label("thread_name", row, &name));
        write!(out, "{{\"traceEvents\":[\n{}", label("process_name", 0, &self.device))?;
        labels.chain(self.spans.iter().map(event)).try_for_each(|event| write!(out, ",\n{event}"))?;
        writeln!(out, "\n]}}").and_then(|()| out.flush())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_backslashes_and_control_characters_are_escaped() {
        assert_eq!(super::quoted("a\\\"é\n"), r#""a\u005c\u0022é\u000a""#);
    }
}
