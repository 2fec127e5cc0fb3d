//! Prints the IR. Each struct is taken apart in full, so that a new field cannot be left out of the text.
//!
//! Values and labels are numbered in the order of the text, so the text does not depend on how many passes have run.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::word_for;
use crate::host::{Operand, Step};
use crate::{
    Access, AccessKind, ArrayLayout, Attributes, Buffer, BufferData, Channel, ClaimedAccess, Collective,
    CollectiveKind, Def, Exit, FaultKind, FaultSite, Function, Grid, HostProgram, KernelIr, Label, LaunchParam, Loc,
    Location, Module, Narrow, NarrowOperation, Op, ParallelLoop, Print, Pure, RaceSite, Region, Scalar, Scope, Shape,
    SharedItem, Stmt, Storage, Sums, Trust, Value,
};

impl KernelIr {
    /// Returns the kernel as text that [`parse`](super::parse) reads.
    pub fn text(&self) -> String {
        let Self { name, form, module, host, frame_bytes, grid, body } = self;
        let mut head = format!("kernel {name:?} {}\n", word_for(form));
        host_program(&mut head, host);
        if *frame_bytes > 0 {
            let _ = writeln!(head, "frame {frame_bytes}");
        }
        if *grid != Grid::SERIAL {
            let Grid { max_groups, threads, width, inner_vectors, reorders_sums } = grid;
            let inner = flag(*inner_vectors, "inner_vectors") + &flag(*reorders_sums, "reorders_sums");
            let _ = writeln!(head, "grid groups {max_groups} threads {threads} width {width}{inner}");
        }
        for file in module.files().iter().filter(|file| !file.is_empty()) {
            let _ = writeln!(head, "file {file:?}");
        }
        for (number, site) in module.sites.iter().enumerate() {
            let _ = writeln!(head, "!{number} = {}", fault_site(site));
        }
        for Print { message, to_stderr } in &module.prints {
            let _ = writeln!(head, "print {}{}", message.scalars, flag(*to_stderr, "stderr"));
        }
        let mut printer = Printer::new(module);
        // The host checks the shape even of an array that the code never accesses.
        for (array, _) in module.buffers().filter(|(_, data)| data.shape_params().count() > 0) {
            printer.buffer(array);
        }
        let mut roles = String::new();
        for (role, buffer) in [("log", module.log), ("shadow", module.shadow), ("bins", module.bins)] {
            roles.extend(buffer.map(|buffer| format!("{role} {}\n", printer.buffer(buffer))));
        }
        for (number, Function { name, body }) in module.functions.iter().enumerate() {
            printer.region(&format!("function {name}.{number}"), body, 0);
            printer.line(0, "}");
        }
        printer.body(body, 0);
        head + &printer.declarations() + &roles + &printer.out
    }
}

impl Module {
    /// Returns the text of a region, after a line for each buffer that it uses.
    pub fn text(&self, region: &Region) -> String {
        let mut printer = Printer::new(self);
        printer.body(region, 0);
        printer.declarations() + &printer.out
    }
}

/// Names a statement for a message.
pub(crate) fn describe(stmt: &Stmt) -> String {
    let name = if let Op::Pure(op) = &stmt.op { word_for(op) } else { word_for(&stmt.op) };
    format!("`{name}` at line {}", stmt.loc.line)
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Returns `text` after a space if `present`, and otherwise nothing.
fn flag(present: bool, text: impl Display) -> String {
    if present { format!(" {text}") } else { String::new() }
}

fn launch_param(ty: Scalar, launch_param: LaunchParam) -> String {
    if ty == Scalar::U64 { format!("${}", launch_param.0) } else { format!("${}{ty}", launch_param.0) }
}

fn pure(op: Pure) -> String {
    match op {
        Pure::Cast(to) | Pure::Bitcast(to) => format!("{}.{to}", word_for(&op)),
        _ => word_for(&op),
    }
}

fn location(Location { file, line }: &Location) -> String {
    flag(*line > 0, format_args!("at {file:?} {line}"))
}

fn host_program(out: &mut String, host: &HostProgram) {
    let launch_params =
        |launch_params: &[LaunchParam]| list(launch_params.iter().map(|&each| launch_param(Scalar::U64, each)));
    let operands = |args: &[Operand]| {
        list(args.iter().map(|arg| match *arg {
            Operand::Const(constant) => constant.to_string(),
            Operand::LaunchParam(ty, number) => launch_param(ty, number),
        }))
    };
    let _ = writeln!(
        out,
        "params {}{}",
        host.arguments,
        flag(host.launch_params > host.arguments, format_args!("of {}", host.launch_params))
    );
    for (word, listed) in [("shapes", &host.shapes), ("extents", &host.extents), ("assumes", &host.assumptions)] {
        *out += &if listed.is_empty() { String::new() } else { format!("{word} {}\n", launch_params(listed)) };
    }
    *out += if host.is_small { "small\n" } else { "" };
    *out += if host.is_aligned { "aligned\n" } else { "" };
    *out += if host.is_gpu { "for_gpu\n" } else { "" };
    *out += if host.has_narrow_atomics { "narrow_atomics\n" } else { "" };
    *out += if host.is_cautious { "cautious\n" } else { "" };
    for step in &host.steps {
        let _ = match step {
            Step::Compute(result, op, args) => writeln!(out, "host ${} = {} {}", result.0, pure(*op), operands(args)),
            Step::Check(site, args) => writeln!(out, "host check !{} {}", site.0, operands(args)),
        };
    }
}

fn fault_site(FaultSite { kind, location: place }: &FaultSite) -> String {
    let kind = match kind {
        FaultKind::Bounds(name, shape) => format!("bounds {name:?} {}", shape_text(shape)),
        FaultKind::Range(name) => format!("range {name:?}"),
        FaultKind::Panic(message) => format!("panic {message:?}"),
        FaultKind::Message(message) => format!("message {}", message.scalars),
        FaultKind::Terms(loop_number) => format!("terms {loop_number}"),
        FaultKind::Race(site) => race_site(site),
    };
    kind + &location(place)
}

fn race_site(RaceSite { array, rank, loop_number, by_blocks, layout, claims }: &RaceSite) -> String {
    let access = |own: &ClaimedAccess| format!("{} {}{}", word_for(&own.mode), own.number, location(&own.location));
    let mut text = format!("race {array:?} rank {rank} loop {loop_number} bits {}", layout.claim_bits);
    text += &flag(*by_blocks, "by_blocks");
    text.extend(claims.iter().map(|accesses| format!(" claim({})", list(accesses.iter().map(access)))));
    text
}

fn storage(data: &BufferData) -> String {
    match &data.storage {
        Storage::Array { base, layout: ArrayLayout { order, planar }, element, channel } => {
            let Channel { ty: _, offset, axes } = channel;
            let mut text = format!("array ${}", base.0);
            text += &flag(order[..] != [0], format_args!("order {order:?}"));
            text += &flag(*planar, "planar");
            text += &flag(*element != data.ty.bytes(), format_args!("element {element}"));
            text += &flag(*offset > 0, format_args!("offset {offset}"));
            text.extend(axes.iter().map(|(len, stride)| format!(" axis {len} by {stride}")));
            text
        }
        Storage::Shared(Some(offset)) | Storage::Frame(offset) => format!("{} {offset}", word_for(&data.storage)),
        Storage::Table(table) => format!("table [{}]", list(table.iter())),
        Storage::Shared(None) | Storage::Local | Storage::Lanes | Storage::Record => word_for(&data.storage),
    }
}

fn attributes(Attributes { access, prefetch, narrow }: Attributes) -> String {
    let kind = |kind: AccessKind| match kind {
        AccessKind::Strided(stride) => format!("strided {stride}"),
        AccessKind::LikelyContiguous => "likely_contiguous".to_owned(),
        AccessKind::PerLane(scalars) => format!("per_lane {scalars}"),
        _ => word_for(&kind),
    };
    let access = access.map(|Access { full, masked, always_masked, group }| {
        let other = flag(masked != full, format_args!("else {}", kind(masked)));
        format!(
            " #access({}{other}{}{})",
            kind(full),
            flag(always_masked, "masked"),
            flag(group > 1, format_args!("group {group}"))
        )
    });
    let prefetch = prefetch.then(|| " #prefetch".to_owned());
    let narrow = narrow.map(|narrow| match narrow {
        Narrow::Operation(NarrowOperation { ty, fits, no_signed_wrap, no_unsigned_wrap }) => {
            format!("{ty}{}{}{}", flag(fits, "fits"), flag(no_signed_wrap, "nsw"), flag(no_unsigned_wrap, "nuw"))
        }
        Narrow::Counter(most) => format!("counter{}", most.map(|most| format!(" most {most}")).unwrap_or_default()),
        Narrow::LaneOffsets => "lane_offsets".to_owned(),
        Narrow::Offset { terms, signed, scaled } => {
            format!(
                "offset{}{}{}",
                flag(terms > 0, format_args!("terms {terms}")),
                flag(signed, "signed"),
                flag(scaled, "scaled")
            )
        }
    });
    [access, prefetch, narrow.map(|narrow| format!(" #narrow({narrow})"))].into_iter().flatten().collect()
}

struct Printer<'m> {
    module: &'m Module,
    values: FxHashMap<Value, usize>,
    labels: FxHashMap<Label, usize>,
    /// The name of each buffer that has been mentioned.
    names: FxHashMap<Buffer, String>,
    /// The names that are in use.
    taken: FxHashSet<String>,
    /// The buffers to declare.
    used: BTreeSet<Buffer>,
    /// The line of the previous statement.
    loc: Loc,
    out: String,
}

impl<'m> Printer<'m> {
    fn new(module: &'m Module) -> Self {
        Self {
            module,
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            names: FxHashMap::default(),
            taken: FxHashSet::default(),
            used: BTreeSet::new(),
            loc: Loc::default(),
            out: String::new(),
        }
    }

    /// Returns a declaration for each buffer that has been mentioned.
    fn declarations(&mut self) -> String {
        let mut text = String::new();
        for buffer in std::mem::take(&mut self.used) {
            let data = self.module.buffer(buffer);
            let BufferData { name, ty, dims, storage: _ } = data;
            let own = self.buffer(buffer);
            let shape = if dims.is_empty() { String::new() } else { format!("{dims:?}") };
            let named = flag(own[1..].split('.').next() != Some(name), format_args!("named {name:?}"));
            let _ = writeln!(text, "{own}: {ty}{shape} = {}{named}", storage(data));
        }
        text
    }

    /// Returns the name of a buffer. That is the user's name for it, made into one word and made unique.
    fn buffer(&mut self, buffer: Buffer) -> String {
        self.used.insert(buffer);
        let name = self.names.entry(buffer).or_insert_with(|| {
            let word = self.module.buffer(buffer).name.replace(|letter: char| !letter.is_alphanumeric(), "_");
            let numbered = if self.taken.contains(&word) { format!("{word}.{}", self.taken.len()) } else { word };
            self.taken.insert(numbered.clone());
            numbered
        });
        format!("@{name}")
    }

    fn value(&mut self, value: Value) -> String {
        match self.module.def(value) {
            Def::Const(constant) => constant.to_string(),
            Def::Input(number) => launch_param(self.module.ty(value), *number),
            _ => {
                let next = self.values.len();
                format!("%{}", self.values.entry(value).or_insert(next))
            }
        }
    }

    fn values(&mut self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.value(value)))
    }

    fn definitions(&mut self, values: &[Value]) -> String {
        list(values.iter().map(|&value| format!("{}: {}", self.value(value), self.module.ty(value))))
    }

    fn label(&mut self, label: Label) -> String {
        let next = self.labels.len();
        format!("'{}", self.labels.entry(label).or_insert(next))
    }

    fn line(&mut self, depth: usize, text: &str) {
        let _ = writeln!(self.out, "{:indent$}{}", "", text.trim_end(), indent = 2 * depth);
    }

    /// Prints `head` with a region's parameters, and then the region. It leaves the closing brace to the caller.
    fn region(&mut self, head: &str, region: &Region, depth: usize) {
        let params = self.definitions(&region.params);
        self.line(depth, &format!("{head}{} {{", flag(!params.is_empty(), format_args!("|{params}|"))));
        self.body(region, depth + 1);
    }

    fn body(&mut self, region: &Region, depth: usize) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt, depth));
        let values = self.values(region.exit.values());
        let exit = match region.exit {
            Exit::Yield(_) if values.is_empty() => return,
            Exit::Yield(_) => "yield".to_owned(),
            Exit::Break(label, _) => format!("break {}", self.label(label)),
            Exit::Stop => "stop".to_owned(),
        };
        self.line(depth, &format!("{exit} {values}"));
    }

    fn stmt(&mut self, stmt: &Stmt, depth: usize) {
        let Stmt { op, args, regions, results, loc, attributes: choices } = stmt;
        let mut text = if results.is_empty() { String::new() } else { self.definitions(results) + " = " };
        text += &self.operation(op);
        let mut operands = &args[..];
        if let Some((buffer, count)) = op.access() {
            let index = flag(args.len() > count, format_args!("[{}]", self.values(&args[count..])));
            let _ = write!(text, " {}{}{}", self.buffer(buffer), index.trim_start(), if count > 0 { "," } else { "" });
            operands = &args[..count];
        }
        text += &flag(!operands.is_empty(), self.values(operands));
        if let Op::Parallel(info) = op {
            text += &self.parallel(info, stmt);
        }
        text += &attributes(*choices);
        // A line is printed only where it changes.
        let line = Loc::new(loc.file, loc.line);
        if std::mem::replace(&mut self.loc, line) != line {
            let _ = write!(text, " (line {}{})", loc.line, flag(loc.file > 0, format_args!("file {}", loc.file)));
        }
        let Some((first, others)) = regions.split_first() else { return self.line(depth, &text) };
        self.region(&text, first, depth);
        for other in others.iter().filter(|other| !other.stmts.is_empty() || other.exit.yielded() != Some(&[])) {
            self.region("} else", other, depth);
        }
        self.line(depth, "}");
    }

    /// Returns the name of an operation, with what it holds besides the buffer that it accesses.
    fn operation(&mut self, op: &Op) -> String {
        let name = word_for(op);
        match op {
            Op::Pure(op) => pure(*op),
            Op::Call(callee) => format!("call {}.{}", self.module.function(*callee).name, callee.0),
            Op::Declare(buffer)
            | Op::DeclareShared(buffer)
            | Op::Clear(buffer)
            | Op::Repeat(buffer)
            | Op::Task(Some(buffer)) => {
                format!("{name} {}", self.buffer(*buffer))
            }
            Op::Update(_, op) | Op::Atomic(_, op) => format!("{name}.{}", word_for(op)),
            Op::Scatter(_, op, target) => format!("scatter.{} ${}", word_for(op), target.0),
            Op::Check(site) => format!("check !{}", site.0),
            Op::Uniform(what) => format!("uniform {what:?}"),
            Op::Block(label) => format!("block {}", self.label(*label)),
            Op::Lanes(tail) => format!("lanes.{}", word_for(tail)),
            Op::Collective(Collective { name, kind, scope }) => {
                let kind = match kind {
                    CollectiveKind::Reduce(op) => format!("reduce.{}", word_for(op)),
                    CollectiveKind::Scan { inclusive } => {
                        format!("scan.{}", if *inclusive { "inclusive" } else { "exclusive" })
                    }
                    CollectiveKind::Shuffle | CollectiveKind::Ballot | CollectiveKind::First => word_for(kind),
                };
                match *scope {
                    Scope::Subgroup(width) => format!("collective {name:?} {kind} subgroup {width}"),
                    Scope::Block(scratch) => format!("collective {name:?} {kind} block {}", self.buffer(scratch)),
                }
            }
            Op::Load(_)
            | Op::Store(_)
            | Op::CompareExchange(_)
            | Op::Peek(_)
            | Op::AtomicLoad(_)
            | Op::Assume
            | Op::Cold
            | Op::Barrier
            | Op::If
            | Op::Loop
            | Op::For
            | Op::Parallel(_)
            | Op::Task(None)
            | Op::Differentiate(_)
            | Op::Threads
            | Op::Greatest
            | Op::Group
            | Op::Thread
            | Op::BarrierAny
            | Op::SubgroupBarrier
            | Op::Shuffle
            | Op::Ballot => name,
        }
    }

    /// Returns what is known of a parallel loop, where that differs from what its statement suggests.
    fn parallel(&mut self, info: &ParallelLoop, stmt: &Stmt) -> String {
        // The loop's line is that of its statement.
        let ParallelLoop {
            number,
            loc: _,
            extents,
            block_dim,
            whole_blocks,
            trust,
            sums,
            own_rows,
            is_fusable,
            fused,
            shared,
        } = info;
        let is_plain = extents.iter().copied().eq(stmt.args[1..].iter().map(|&extent| self.module.as_bits(extent)));
        let known = list(extents.iter().map(|extent| extent.map_or("_".to_owned(), |extent| extent.to_string())));
        let mut text =
            flag(*number > 0, format_args!("number {number}")) + &flag(!is_plain, format_args!("known [{known}]"));
        text.extend(block_dim.map(|dim| format!(" block_dim {dim}")));
        text += &flag(*whole_blocks, "whole_blocks");
        text += &flag(*trust != Trust::Nothing, format_args!("trust {}", word_for(trust)));
        text += &flag(*sums != Sums::Usual, format_args!("sums {}", word_for(sums)));
        for row in own_rows {
            text += &format!(" own_row {} {}", self.buffer(row.buffer), row.axis);
            text.extend((row.len > 1).then(|| format!(" of {}", row.len)));
        }
        text += &flag(*is_fusable, "fusable");
        text.extend(fused.iter().map(|number| format!(" fused {number}")));
        for SharedItem { name, shape, element_bytes, element_name, location: place, buffers } in &shared.items {
            let _ = write!(text, " shared({})", list(buffers.iter().map(|&buffer| self.buffer(buffer))));
            let is_plain = matches!(buffers[..], [only] if {
                let data = self.module.buffer(only);
                (name, shape, *element_bytes, *element_name) == (&data.name, &data.dims, data.ty.bytes(), &data.ty.to_string())
            });
            text += &flag(!is_plain, format_args!("of {name:?} {shape:?} {element_name:?} {element_bytes}"));
            text += &location(place);
        }
        text
    }
}

fn shape_text(shape: &Shape) -> String {
    match shape {
        Shape::Fixed(shape) => format!("shape {shape:?}"),
        Shape::Dynamic(rank) => format!("rank {rank}"),
        Shape::Row(rank) => format!("row {rank}"),
        Shape::Signed(shape) => format!("signed {}", shape_text(shape)),
    }
}
