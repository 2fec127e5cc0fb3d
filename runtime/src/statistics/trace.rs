//! Writes a profile in Chrome's trace event format.
//!
//! The JSON is written without a library. `serde_json` makes numbers comparable with its `Value`, which breaks type
//! inference in every program that depends on it, even through this crate.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::recording::Span;
use super::{Activity, Profile, Track};
use crate::base::{Error, Result};

/// Returns the number and the name of a track's row.
fn row(track: Track) -> (usize, String) {
    match track {
        Track::Thread(number) => (2 * number + 2, format!("host thread {number}")),
        Track::Stream(0) => (1, "device".to_owned()),
        Track::Stream(stream_id) => (2 * stream_id + 1, format!("stream {stream_id}")),
    }
}

/// Returns `text` as a JSON string.
fn quoted(text: &str) -> String {
    let escaped = |letter: char| {
        if letter < ' ' || "\"\\".contains(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

/// Returns a span as a JSON event.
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
    let start = span.start.as_secs_f64() * 1e6;
    let duration = span.duration.as_secs_f64() * 1e6;
    let row = row(span.track).0;
    let name = quoted(&name);
    format!(
        r#"{{"ph":"X","pid":1,"tid":{row},"cat":"{category}","name":{name},"ts":{start:.3},"dur":{duration:.3},"args":{{{details}}}}}"#
    )
}

/// Sorts the spans, and cuts each short where a later span of its row begins that would outlast it. Perfetto drops a
/// span that overlaps another in part. A driver's times are `f32`, so after a few seconds spans overlap by rounding
/// alone.
fn nest(spans: &mut [Span]) {
    spans.sort_by_key(|span| (span.track, span.start, Reverse(span.duration)));
    for row in spans.chunk_by_mut(|first, second| first.track == second.track) {
        let mut open: Vec<&mut Span> = Vec::new();
        for span in row {
            while let Some(earlier) = open.pop_if(|outer| outer.start + outer.duration < span.start + span.duration) {
                earlier.duration = earlier.duration.min(span.start - earlier.start);
            }
            open.push(span);
        }
    }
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
        let mut spans = self.spans.clone();
        nest(&mut spans);
        let rows: BTreeSet<Track> = spans.iter().map(|span| span.track).collect();
        let labels = rows.into_iter().map(row).map(|(row, name)| label("thread_name", row, &name));
        write!(out, "{{\"traceEvents\":[\n{}", label("process_name", 0, &self.device))?;
        labels.chain(spans.iter().map(event)).try_for_each(|event| write!(out, ",\n{event}"))?;
        writeln!(out, "\n]}}").and_then(|()| out.flush())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Applies `nest` to spans that are given as their stream, start and end.
    fn nested<const N: usize>(spans: [(usize, u64, u64); N]) -> [(u128, u128); N] {
        let mut spans = spans.map(|(stream_id, start, end)| Span {
            activity: Activity::Compile("kernel"),
            track: Track::Stream(stream_id),
            start: Duration::from_nanos(start),
            duration: Duration::from_nanos(end - start),
        });
        nest(&mut spans);
        spans.map(|span| (span.start.as_nanos(), (span.start + span.duration).as_nanos()))
    }

    #[test]
    fn spans_that_overlap_in_part_are_cut() {
        assert_eq!(nested([(0, 9, 21), (0, 0, 10), (0, 20, 30)]), [(0, 9), (9, 20), (20, 30)]);
        assert_eq!(nested([(0, 0, 10), (0, 2, 9), (0, 8, 30)]), [(0, 8), (2, 8), (8, 30)]);
        assert_eq!(nested([(0, 0, 50), (0, 2, 9), (0, 8, 30)]), [(0, 50), (2, 8), (8, 30)]);
    }

    #[test]
    fn spans_that_are_nested_apart_or_on_other_rows_are_kept() {
        assert_eq!(nested([(0, 0, 4), (0, 6, 10), (0, 0, 10), (0, 12, 13)]), [(0, 10), (0, 4), (6, 10), (12, 13)]);
        assert_eq!(nested([(1, 5, 20), (0, 0, 10)]), [(0, 10), (5, 20)]);
    }

    #[test]
    fn quotes_backslashes_and_control_characters_are_escaped() {
        assert_eq!(quoted("a\\\"é\n"), r#""a\u005c\u0022é\u000a""#);
    }
}
