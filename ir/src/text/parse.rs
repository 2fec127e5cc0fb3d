//! Parses a kernel's code. It builds the statements exactly as they are written, with none of the builder's folding.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::declarations::{location, site};
use super::tokens::{ParseError, Parsed, Tokens, parse_constant};
use super::variant_for;
use crate::{
    Access, AccessKind, Attributes, Buffer, Callee, Collective, CollectiveKind, Def, Exit, Grid, HostProgram, KernelIr,
    Label, Loc, Module, Narrow, NarrowOperation, Op, ParallelLoop, Pure, Region, Scalar, Scope, SharedArena,
    SharedItem, Stmt, Value, limits,
};

/// Reads a kernel from its text form. The result has not been verified.
///
/// The few texts that the IR holds as `&'static str` are leaked, so this suits tests and tools.
///
/// # Errors
/// The first line that cannot be read, and why.
pub fn parse(text: &str) -> Result<KernelIr, ParseError> {
    let mut tokens = Tokens::new(text);
    tokens.expect("kernel")?;
    let kernel = KernelIr {
        name: tokens.string()?,
        form: tokens.variant("a form")?,
        module: Module::default(),
        host: HostProgram::default(),
        frame_bytes: 0,
        grid: Grid::SERIAL,
        body: Region::default(),
    };
    tokens.expect("\n")?;
    let mut parser = Parser {
        tokens,
        kernel,
        values: FxHashMap::default(),
        labels: FxHashMap::default(),
        buffers: FxHashMap::default(),
        functions: FxHashMap::default(),
        loc: Loc::default(),
        depth: 0,
    };
    while parser.declaration()? {}
    if parser.kernel.module.files().is_empty() {
        parser.kernel.module.add_file("");
    }
    parser.kernel.body = parser.body(Vec::new())?;
    parser.kernel.module.number_accesses(&mut parser.kernel.body);
    parser.tokens.read("the end of the text", |token| token.is_empty().then_some(parser.kernel))
}

pub(super) struct Parser<'t> {
    pub tokens: Tokens<'t>,
    pub kernel: KernelIr,
    values: FxHashMap<&'t str, Value>,
    labels: FxHashMap<&'t str, Label>,
    pub buffers: FxHashMap<&'t str, Buffer>,
    pub functions: FxHashMap<&'t str, Callee>,
    /// The line of the previous statement. The next statement has the same line unless it says otherwise.
    loc: Loc,
    /// How many regions are open.
    depth: usize,
}

/// Reads the name of a pure operation, such as `add` or `cast.f32`.
pub(super) fn pure(word: &str) -> Option<Pure> {
    match word.split_once('.') {
        Some(("cast", to)) => variant_for(to).map(Pure::Cast),
        Some(("bitcast", to)) => variant_for(to).map(Pure::Bitcast),
        _ => variant_for(word),
    }
}

fn collective_kind(word: &str) -> Option<CollectiveKind> {
    Some(match word {
        "shuffle" => CollectiveKind::Shuffle,
        "ballot" => CollectiveKind::Ballot,
        "first" => CollectiveKind::First,
        "scan.inclusive" => CollectiveKind::Scan { inclusive: true },
        "scan.exclusive" => CollectiveKind::Scan { inclusive: false },
        _ => CollectiveKind::Reduce(variant_for(word.strip_prefix("reduce.")?)?),
    })
}

fn access_kind(tokens: &mut Tokens) -> Parsed<AccessKind> {
    Ok(match tokens.next() {
        "scalar" => AccessKind::Scalar,
        "contiguous" => AccessKind::Contiguous,
        "strided" => AccessKind::Strided(tokens.number()?),
        "interleaved" => AccessKind::Interleaved,
        "likely_contiguous" => AccessKind::LikelyContiguous,
        "per_lane" => AccessKind::PerLane(tokens.number()?),
        other => return Err(tokens.error(format!("`{other}` is not a kind of access"))),
    })
}

fn access(tokens: &mut Tokens) -> Parsed<Access> {
    let full = access_kind(tokens)?;
    let masked = if tokens.eat("else") { access_kind(tokens)? } else { full };
    Ok(Access { full, masked, always_masked: tokens.eat("masked"), group: tokens.option("group")?.unwrap_or(1) })
}

fn narrow(tokens: &mut Tokens) -> Parsed<Narrow> {
    Ok(if tokens.eat("counter") {
        Narrow::Counter(tokens.option("most")?)
    } else if tokens.eat("lane_offsets") {
        Narrow::LaneOffsets
    } else if tokens.eat("offset") {
        Narrow::Offset {
            terms: tokens.option("terms")?.unwrap_or(0),
            signed: tokens.eat("signed"),
            scaled: tokens.eat("scaled"),
        }
    } else {
        Narrow::Operation(NarrowOperation {
            ty: tokens.variant("a type")?,
            fits: tokens.eat("fits"),
            no_signed_wrap: tokens.eat("nsw"),
            no_unsigned_wrap: tokens.eat("nuw"),
        })
    })
}

/// Reads the attribute called `name`, if it comes next.
fn attribute<'t, T>(tokens: &mut Tokens<'t>, name: &str, read: fn(&mut Tokens<'t>) -> Parsed<T>) -> Parsed<Option<T>> {
    if !tokens.eat(name) {
        return Ok(None);
    }
    tokens.expect("(")?;
    let found = read(tokens)?;
    tokens.expect(")").map(|()| Some(found))
}

/// Reads `%name: type`.
fn definition<'t>(tokens: &mut Tokens<'t>) -> Parsed<(&'t str, Scalar)> {
    let name = tokens.read("a value's name", |word| word.starts_with('%').then_some(word))?;
    tokens.expect(":")?;
    Ok((name, tokens.variant("a type")?))
}

impl<'t> Parser<'t> {
    pub(super) fn buffer(&mut self) -> Parsed<Buffer> {
        self.tokens.read("a buffer that has been declared", |word| self.buffers.get(word).copied())
    }

    fn label(&mut self) -> Parsed<Label> {
        let name = self.tokens.read("a label", |word| word.starts_with('\'').then_some(word))?;
        Ok(*self.labels.entry(name).or_insert_with(|| self.kernel.module.add_label()))
    }

    /// Reads as many values as there are, with commas between them.
    fn values(&mut self) -> Parsed<Vec<Value>> {
        let next = self.tokens.peek();
        if !next.starts_with(['%', '$']) && parse_constant(next).is_none() {
            return Ok(Vec::new());
        }
        let module = &mut self.kernel.module;
        self.tokens.separated(|tokens| {
            if tokens.peek().starts_with('$') {
                return tokens.launch_param().map(|(ty, launch_param)| module.input(ty, launch_param));
            }
            let known = |word| self.values.get(word).copied().or_else(|| Some(module.constant(parse_constant(word)?)));
            tokens.read("a constant, or a value that has been defined", known)
        })
    }

    fn define(&mut self, definitions: Vec<(&'t str, Scalar)>, def: &Def) -> Vec<Value> {
        let define = |(name, ty)| {
            let value = self.kernel.module.define(ty, def.clone());
            self.values.insert(name, value);
            value
        };
        definitions.into_iter().map(define).collect()
    }

    /// Reads a region with its parameters and its braces.
    pub(super) fn region(&mut self) -> Parsed<Region> {
        let params =
            if self.tokens.peek() == "|" { self.tokens.bracketed(["|", "|"], definition)? } else { Vec::new() };
        let params = self.define(params, &Def::Opaque);
        self.tokens.expect("{")?;
        self.tokens.expect("\n")?;
        // Scheduling adds a few levels to those of lowering.
        if self.depth > 4 * limits::NESTING {
            return Err(self.tokens.error("regions are nested too deep"));
        }
        self.depth += 1;
        let region = self.body(params)?;
        self.depth -= 1;
        self.tokens.expect("}").map(|()| region)
    }

    /// Reads the statements and the exit of a region.
    fn body(&mut self, params: Vec<Value>) -> Parsed<Region> {
        let mut stmts = Vec::new();
        while !["", "}", "yield", "break", "stop"].contains(&self.tokens.peek()) {
            stmts.push(self.stmt()?);
            self.tokens.expect("\n")?;
        }
        let exit = if self.tokens.eat("yield") {
            Exit::Yield(self.values()?)
        } else if self.tokens.eat("break") {
            Exit::Break(self.label()?, self.values()?)
        } else if self.tokens.eat("stop") {
            Exit::Stop
        } else {
            return Ok(Region { params, stmts, exit: Exit::default() });
        };
        self.tokens.expect("\n").map(|()| Region { params, stmts, exit })
    }

    fn stmt(&mut self) -> Parsed<Stmt> {
        let mut results = Vec::new();
        if self.tokens.peek().starts_with('%') {
            results = self.tokens.separated(definition)?;
            self.tokens.expect("=")?;
        }
        let (mut op, args) = self.operation()?;
        let attributes = Attributes {
            access: attribute(&mut self.tokens, "#access", access)?,
            prefetch: self.tokens.eat("#prefetch"),
            narrow: attribute(&mut self.tokens, "#narrow", narrow)?,
        };
        self.line()?;
        let loc = self.loc;
        if let Op::Parallel(info) = &mut op {
            Arc::make_mut(info).loc = loc;
        }
        let mut regions = Vec::new();
        if self.tokens.peek() != "\n" {
            regions.push(self.region()?);
        }
        if let Op::If = op {
            regions.push(if self.tokens.eat("else") { self.region()? } else { Region::default() });
        }
        let def = if let Op::Pure(op) = op { Def::Pure(op, args[..].into()) } else { Def::Opaque };
        let results = self.define(results, &def);
        Ok(Stmt { regions, attributes, ..Stmt::new(op, &args, &results, loc) })
    }

    /// Reads `(line 12 file 1)`, if that comes next.
    fn line(&mut self) -> Parsed<()> {
        if self.tokens.eat("(") {
            self.tokens.expect("line")?;
            let line = self.tokens.number()?;
            self.loc = Loc::new(self.tokens.option("file")?.unwrap_or(0), line);
            if self.loc.file as usize >= self.kernel.module.files().len().max(1) {
                return Err(self.tokens.error(format!("there is no file {}", self.loc.file)));
            }
            self.tokens.expect(")")?;
        }
        Ok(())
    }

    /// Reads an operation and its arguments.
    fn operation(&mut self) -> Parsed<(Op, Vec<Value>)> {
        let word = self.tokens.next();
        let (name, suffix) = word.split_once('.').unwrap_or((word, ""));
        let unknown = self.tokens.error(format!("`{word}` is not an operation"));
        let op = match name {
            "call" => Op::Call(
                self.tokens.read("a function that has been declared", |word| self.functions.get(word).copied())?,
            ),
            "declare" => Op::Declare(self.buffer()?),
            "declare_shared" => Op::DeclareShared(self.buffer()?),
            "clear" => Op::Clear(self.buffer()?),
            "load" => Op::Load(self.buffer()?),
            "store" => Op::Store(self.buffer()?),
            "update" => Op::Update(self.buffer()?, variant_for(suffix).ok_or(unknown)?),
            "atomic" => Op::Atomic(self.buffer()?, variant_for(suffix).ok_or(unknown)?),
            "compare_exchange" => Op::CompareExchange(self.buffer()?),
            "peek" => Op::Peek(self.buffer()?),
            "atomic_load" => Op::AtomicLoad(self.buffer()?),
            "scatter" => {
                let (_, target) = self.tokens.launch_param()?;
                Op::Scatter(self.buffer()?, variant_for(suffix).ok_or(unknown)?, target)
            }
            "check" => Op::Check(site(&mut self.tokens)?),
            "assume" => Op::Assume,
            "cold" => Op::Cold,
            "uniform" => Op::Uniform(self.tokens.string()?.into()),
            "barrier" => Op::Barrier,
            "collective" => Op::Collective(self.collective()?),
            "if" => Op::If,
            "block" => Op::Block(self.label()?),
            "loop" => Op::Loop,
            "for" => Op::For,
            "parallel" => {
                let args = self.values()?;
                return Ok((Op::Parallel(Arc::new(self.parallel(&args)?)), args));
            }
            "repeat" => Op::Repeat(self.buffer()?),
            "task" => Op::Task(self.tokens.peek().starts_with('@').then(|| self.buffer()).transpose()?),
            "threads" => Op::Threads,
            "lanes" => Op::Lanes(variant_for(suffix).ok_or(unknown)?),
            "greatest" => Op::Greatest,
            "group" => Op::Group,
            "thread" => Op::Thread,
            "barrier_any" => Op::BarrierAny,
            "subgroup_barrier" => Op::SubgroupBarrier,
            "shuffle" => Op::Shuffle,
            "ballot" => Op::Ballot,
            _ => Op::Pure(pure(word).ok_or(unknown)?),
        };
        let mut index = Vec::new();
        if op.access().is_some() && self.tokens.eat("[") {
            index = self.values()?;
            self.tokens.expect("]")?;
        }
        if op.written().is_some() {
            self.tokens.expect(",")?;
        }
        Ok((op, [self.values()?, index].concat()))
    }

    fn collective(&mut self) -> Parsed<Collective> {
        let name = self.tokens.string()?.leak();
        let kind = self.tokens.read("a kind of collective", collective_kind)?;
        let scope = match self.tokens.option("subgroup")? {
            Some(width) => Scope::Subgroup(width),
            None => Scope::Block(self.tokens.expect("block").and_then(|()| self.buffer())?),
        };
        Ok(Collective { name, kind, scope })
    }

    fn parallel(&mut self, args: &[Value]) -> Parsed<ParallelLoop> {
        let number = self.tokens.option("number")?.unwrap_or(0);
        let extents = match self.tokens.eat("known") {
            true => {
                self.tokens.bracketed(["[", "]"], |tokens| (!tokens.eat("_")).then(|| tokens.number()).transpose())?
            }
            false => args.iter().skip(1).map(|&extent| self.kernel.module.as_bits(extent)).collect(),
        };
        let block_dim = self.tokens.option("block_dim")?;
        let whole_blocks = self.tokens.eat("whole_blocks");
        let trust = self.tokens.eat("trust").then(|| self.tokens.variant("a promise")).transpose()?.unwrap_or_default();
        let sums =
            self.tokens.eat("sums").then(|| self.tokens.variant("a way to sum")).transpose()?.unwrap_or_default();
        let mut own_rows = Vec::new();
        while self.tokens.eat("own_row") {
            let buffer = self.buffer()?;
            let axis = self.tokens.number()?;
            own_rows.push(crate::OwnRow {
                buffer,
                axis,
                len: if self.tokens.eat("of") { self.tokens.number()? } else { 1 },
            });
        }
        let is_fusable = self.tokens.eat("fusable");
        let fused = std::iter::from_fn(|| self.tokens.option("fused").transpose()).collect::<Parsed<_>>()?;
        let mut items = Vec::new();
        while self.tokens.eat("shared") {
            items.push(self.shared_item()?);
        }
        Ok(ParallelLoop {
            number,
            loc: self.loc,
            extents,
            block_dim,
            whole_blocks,
            trust,
            sums,
            own_rows,
            is_fusable,
            fused,
            shared: SharedArena { items },
        })
    }

    fn shared_item(&mut self) -> Parsed<SharedItem> {
        let tokens = &mut self.tokens;
        let buffers = tokens.bracketed(["(", ")"], |tokens| {
            tokens.read("a buffer that has been declared", |word| self.buffers.get(word).copied())
        })?;
        let (name, shape, element_name, element_bytes) = match buffers[..] {
            _ if tokens.eat("of") => (tokens.string()?, tokens.numbers()?, tokens.string()?, tokens.number()?),
            [only] => {
                let data = self.kernel.module.buffer(only);
                (data.name.clone(), data.dims.clone(), data.ty.to_string(), data.ty.bytes())
            }
            _ => return Err(tokens.error("a shared array of several buffers needs `of`")),
        };
        Ok(SharedItem {
            name,
            shape,
            element_bytes,
            element_name: element_name.leak(),
            location: location(tokens)?,
            buffers,
        })
    }
}
