//! The text form of the IR, for dumps, plans and tests. It is written, never parsed.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::host::{Operand, Step};
use crate::{Buffer, Def, Exit, Fill, HostProgram, Label, Module, Op, Region, Stmt, Storage, Value};

/// Numbers values and labels in the order of the text, so that it does not depend on how many
/// passes ran before.
struct Printer<'m> {
    module: &'m Module,
    values: FxHashMap<Value, usize>,
    labels: FxHashMap<Label, usize>,
    buffers: Vec<Buffer>,
    out: String,
}

impl Module {
    /// The text of a region, after a line for each buffer that it uses.
    pub fn text(&self, region: &Region) -> String {
        let mut printer = Printer {
            module: self,
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            buffers: Vec::new(),
            out: String::new(),
        };
        printer.body(region, 1);
        let mut text = String::new();
        for (number, &buffer) in printer.buffers.iter().enumerate() {
            let data = self.buffer(buffer);
            let storage = match &data.storage {
                Storage::Array { base, .. } => format!("array at ${}", base.0),
                Storage::Shared(offset) => format!("shared at {offset}"),
                Storage::Frame(offset) => format!("frame at {offset}"),
                Storage::Table(_) => "table".to_owned(),
                other => format!("{other:?}").to_lowercase(),
            };
            let dims = if data.dims.is_empty() { String::new() } else { format!("{:?}", data.dims) };
            let _ = writeln!(text, "  @{number} = `{}`: {}{dims}, {storage}", data.name, data.ty);
        }
        text + &printer.out
    }
}

impl HostProgram {
    /// Its steps, one to a line.
    pub fn text(&self) -> String {
        let list = |args: &[Operand]| {
            let name = |arg: &Operand| match arg {
                Operand::Const(constant) => constant.to_string(),
                Operand::Register(_, register) => format!("${}", register.0),
            };
            args.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        let line = |step: &Step| match step {
            Step::Compute(result, op, args) => format!("  ${} = {} {}\n", result.0, snake_case(op), list(args)),
            Step::Check(_, args) => format!("  check {}\n", list(args)),
        };
        self.steps.iter().map(line).collect()
    }
}

fn snake_case(name: &impl std::fmt::Debug) -> String {
    let mut text = String::new();
    let mut in_word = false;
    for letter in format!("{name:?}").chars() {
        if letter.is_uppercase() && in_word {
            text.push('_');
        }
        in_word = letter.is_lowercase();
        text.extend(letter.to_lowercase());
    }
    text
}

impl Printer<'_> {
    fn value(&mut self, value: Value) -> String {
        match self.module.def(value) {
            Def::Const(constant) => constant.to_string(),
            Def::Input(register) => format!("${}", register.0),
            _ => {
                let next = self.values.len();
                format!("%{}", self.values.entry(value).or_insert(next))
            }
        }
    }

    fn list(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn typed(&mut self, values: &[Value]) -> String {
        let typed = |&value: &Value| format!("{}: {}", self.value(value), self.module.ty(value));
        values.iter().map(typed).collect::<Vec<_>>().join(", ")
    }

    fn label(&mut self, label: Label) -> String {
        let next = self.labels.len();
        format!("'{}", self.labels.entry(label).or_insert(next))
    }

    fn buffer(&mut self, buffer: Buffer) -> String {
        let number = self.buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
            self.buffers.push(buffer);
            self.buffers.len() - 1
        });
        format!("@{number}")
    }

    fn line(&mut self, depth: usize, text: &str) {
        let _ = writeln!(self.out, "{:indent$}{}", "", text.trim_end(), indent = 2 * depth);
    }

    fn body(&mut self, region: &Region, depth: usize) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt, depth));
        let values = self.list(region.exit.values());
        let exit = match region.exit {
            Exit::Yield(_) if values.is_empty() => return,
            Exit::Yield(_) => "yield".to_owned(),
            Exit::Break(label, _) => format!("break {}", self.label(label)),
            Exit::Stop => "stop".to_owned(),
        };
        self.line(depth, &format!("{exit} {values}"));
    }

    fn name(&mut self, op: &Op) -> String {
        match op {
            Op::Pure(op) => snake_case(op),
            Op::Declare(buffer) => format!("declare {}", self.buffer(*buffer)),
            Op::Clear(buffer) => format!("clear {}", self.buffer(*buffer)),
            Op::Repeat(flag) => format!("repeat {}", self.buffer(*flag)),
            Op::Load(_) => "load".to_owned(),
            Op::Poll(_) => "poll".to_owned(),
            Op::Store(_) => "store".to_owned(),
            Op::Update(_, op) => format!("update_{}", snake_case(op)),
            Op::Atomic(_, op) => format!("atomic_{}", snake_case(op)),
            Op::Scatter(_, op, target) => format!("scatter_{}(${})", snake_case(op), target.0),
            Op::Lanes(Fill::Any) => "lanes".to_owned(),
            Op::CompareExchange(_) => "compare_exchange".to_owned(),
            Op::Check(_) => "check".to_owned(),
            Op::Collective(collective) => collective.name.to_owned(),
            Op::Block(label) => format!("block {}", self.label(*label)),
            Op::Parallel(info) => match info.block_dim {
                Some(dim) => format!("parallel(block_dim {dim}, {} shared bytes)", info.shared.bytes()),
                None => "parallel".to_owned(),
            },
            other => snake_case(other),
        }
    }

    fn stmt(&mut self, stmt: &Stmt, depth: usize) {
        let mut text = self.typed(&stmt.results);
        if !text.is_empty() {
            text += " = ";
        }
        text += &self.name(&stmt.op);
        let args = match stmt.op.access() {
            Some((buffer, 0)) => format!("{}[{}]", self.buffer(buffer), self.list(stmt.index())),
            Some((buffer, operands)) => {
                let place = format!("{}[{}]", self.buffer(buffer), self.list(stmt.index()));
                format!("{place}, {}", self.list(&stmt.args[..operands]))
            }
            None => self.list(&stmt.args),
        };
        if !args.is_empty() {
            let _ = write!(text, " {args}");
        }
        if matches!(stmt.op, Op::Check(_) | Op::Barrier | Op::Atomic(..) | Op::Parallel(_)) {
            let _ = write!(text, " (line {})", stmt.loc.line);
        }
        for (k, region) in stmt.regions.iter().enumerate() {
            if k > 0 && region.stmts.is_empty() && region.exit.yielded().is_some_and(<[_]>::is_empty) {
                continue;
            }
            let params = self.typed(&region.params);
            let params = if params.is_empty() { params } else { format!(" |{params}|") };
            let head = if k == 0 { text.as_str() } else { "} else" };
            self.line(depth, &format!("{head}{params} {{"));
            self.body(region, depth + 1);
        }
        self.line(depth, if stmt.regions.is_empty() { &text } else { "}" });
    }
}
