//! Parses the lines that come before a kernel's code: its launch parameters, fault sites, buffers and functions.

use super::parse::{Parser, pure};
use super::tokens::{Parsed, Tokens, parse_constant};
use crate::host::{Operand, Step};
use crate::{
    ArrayLayout, Channel, ClaimLayout, ClaimedAccess, FaultKind, FaultSite, Function, Grid, LaunchParam, Location,
    Message, Print, RaceSite, Scalar, Shape, Site, Storage,
};

/// Returns a message with a placeholder for the host's formatting function, which the text form cannot hold.
fn parsed_message(scalars: usize) -> Message {
    Message { format: |_| "a message".to_owned(), scalars }
}

pub(super) fn site(tokens: &mut Tokens) -> Parsed<Site> {
    tokens.read("a fault site", |word| word.strip_prefix('!')?.parse().ok().map(Site))
}

/// Reads `at "file" 12`. If that does not come next, it returns an empty location.
pub(super) fn location(tokens: &mut Tokens) -> Parsed<Location> {
    if !tokens.eat("at") {
        return Ok(Location { file: "".into(), line: 0 });
    }
    Ok(Location { file: tokens.string()?.into(), line: tokens.number()? })
}

fn operand(tokens: &mut Tokens) -> Parsed<Operand> {
    if tokens.peek().starts_with('$') {
        return tokens.launch_param().map(|(ty, launch_param)| Operand::LaunchParam(ty, launch_param));
    }
    tokens.read("a constant or a launch parameter", parse_constant).map(Operand::Const)
}

fn launch_params(tokens: &mut Tokens) -> Parsed<Vec<LaunchParam>> {
    tokens.separated(|tokens| Ok(tokens.launch_param()?.1))
}

fn host_step(tokens: &mut Tokens) -> Parsed<Step> {
    if tokens.eat("check") {
        return Ok(Step::Check(site(tokens)?, tokens.separated(operand)?.into()));
    }
    let (_, result) = tokens.launch_param()?;
    tokens.expect("=")?;
    Ok(Step::Compute(result, tokens.read("a pure operation", pure)?, tokens.separated(operand)?.into()))
}

fn grid(tokens: &mut Tokens) -> Parsed<Grid> {
    Ok(Grid {
        max_groups: tokens.option("groups")?.unwrap_or(1),
        threads: tokens.option("threads")?.unwrap_or(1),
        width: tokens.option("width")?.unwrap_or(1),
        inner_vectors: tokens.eat("inner_vectors"),
        reorders_sums: tokens.eat("reorders_sums"),
    })
}

fn shape(tokens: &mut Tokens) -> Parsed<Shape> {
    Ok(match tokens.next() {
        "shape" => Shape::Fixed(tokens.numbers()?),
        "rank" => Shape::Dynamic(tokens.number()?),
        "row" => Shape::Row(tokens.number()?),
        "signed" => Shape::Signed(shape(tokens)?.into()),
        other => return Err(tokens.error(format!("expected `shape`, `rank` or `row`, but found `{other}`"))),
    })
}

fn fault_kind(tokens: &mut Tokens) -> Parsed<FaultKind> {
    Ok(match tokens.next() {
        "bounds" => FaultKind::Bounds(tokens.string()?, shape(tokens)?),
        "range" => FaultKind::Range(tokens.string()?),
        "panic" => FaultKind::Panic(tokens.string()?.leak()),
        "message" => FaultKind::Message(parsed_message(tokens.number()?)),
        "terms" => FaultKind::Terms(tokens.number()?),
        "race" => FaultKind::Race(race_site(tokens)?),
        other => return Err(tokens.error(format!("`{other}` is not a kind of fault"))),
    })
}

fn race_site(tokens: &mut Tokens) -> Parsed<RaceSite> {
    let mut site = RaceSite {
        array: tokens.string()?,
        rank: tokens.option("rank")?.unwrap_or(1),
        loop_number: tokens.option("loop")?.unwrap_or(0),
        layout: ClaimLayout { claim_bits: tokens.option("bits")?.unwrap_or(0) },
        by_blocks: tokens.eat("by_blocks"),
        claims: Vec::new(),
    };
    while tokens.eat("claim") {
        site.claims.push(tokens.bracketed(["(", ")"], |tokens| {
            Ok(ClaimedAccess { mode: tokens.variant("a mode")?, number: tokens.number()?, location: location(tokens)? })
        })?);
    }
    Ok(site)
}

fn storage(tokens: &mut Tokens, ty: Scalar) -> Parsed<Storage> {
    Ok(match tokens.next() {
        "array" => {
            let (_, base) = tokens.launch_param()?;
            let order = if tokens.eat("order") { tokens.numbers()? } else { vec![0] };
            let layout = ArrayLayout { order: order.into(), planar: tokens.eat("planar") };
            let element = tokens.option("element")?.unwrap_or(ty.bytes());
            let mut channel = Channel { ty, offset: tokens.option("offset")?.unwrap_or(0), axes: Vec::new() };
            while let Some(len) = tokens.option("axis")? {
                tokens.expect("by")?;
                channel.axes.push((len, tokens.number()?));
            }
            Storage::Array { base, layout, element, channel }
        }
        "shared" => Storage::Shared(tokens.peek().parse::<u64>().is_ok().then(|| tokens.number()).transpose()?),
        "local" => Storage::Local,
        "lanes" => Storage::Lanes,
        "frame" => Storage::Frame(tokens.number()?),
        "table" => {
            Storage::Table(tokens.bracketed(["[", "]"], |tokens| tokens.read("a constant", parse_constant))?.into())
        }
        "record" => Storage::Record,
        other => return Err(tokens.error(format!("`{other}` is not a kind of storage"))),
    })
}

impl Parser<'_> {
    /// Reads one declaration, and returns whether there was one.
    pub(super) fn declaration(&mut self) -> Parsed<bool> {
        let tokens = &mut self.tokens;
        let kernel = &mut self.kernel;
        if tokens.eat("params") {
            kernel.host.arguments = tokens.number()?;
            kernel.host.launch_params = tokens.option("of")?.unwrap_or(kernel.host.arguments);
        } else if tokens.eat("shapes") {
            kernel.host.shapes = launch_params(tokens)?;
        } else if tokens.eat("extents") {
            kernel.host.extents = launch_params(tokens)?;
        } else if tokens.eat("assumes") {
            kernel.host.assumptions = launch_params(tokens)?;
        } else if tokens.eat("cautious") {
            kernel.host.is_cautious = true;
        } else if tokens.eat("small") {
            kernel.host.is_small = true;
        } else if tokens.eat("aligned") {
            kernel.host.is_aligned = true;
        } else if tokens.eat("for_gpu") {
            kernel.host.is_gpu = true;
        } else if tokens.eat("narrow_atomics") {
            kernel.host.has_narrow_atomics = true;
        } else if tokens.eat("host") {
            kernel.host.push(host_step(tokens)?);
        } else if tokens.eat("frame") {
            kernel.frame_bytes = tokens.number()?;
        } else if tokens.eat("grid") {
            kernel.grid = grid(tokens)?;
        } else if tokens.eat("file") {
            kernel.module.add_file(&tokens.string()?);
        } else if tokens.eat("print") {
            kernel
                .module
                .prints
                .push(Print { message: parsed_message(tokens.number()?), to_stderr: tokens.eat("stderr") });
        } else if tokens.eat("log") {
            self.kernel.module.log = Some(self.buffer()?);
        } else if tokens.eat("shadow") {
            self.kernel.module.shadow = Some(self.buffer()?);
        } else if tokens.eat("bins") {
            self.kernel.module.bins = Some(self.buffer()?);
        } else if tokens.eat("function") {
            self.function()?;
        } else if tokens.peek().starts_with('!') {
            self.fault_site()?;
        } else if tokens.peek().starts_with('@') {
            self.buffer_declaration()?;
        } else {
            return Ok(false);
        }
        self.tokens.expect("\n").map(|()| true)
    }

    fn fault_site(&mut self) -> Parsed<()> {
        let tokens = &mut self.tokens;
        let declared = site(tokens)?;
        tokens.expect("=")?;
        let added = self.kernel.module.add_site(FaultSite { kind: fault_kind(tokens)?, location: location(tokens)? });
        if added == declared { Ok(()) } else { Err(tokens.error("fault sites must be numbered in order, from `!0`")) }
    }

    fn buffer_declaration(&mut self) -> Parsed<()> {
        let tokens = &mut self.tokens;
        let word = tokens.next();
        tokens.expect(":")?;
        let ty = tokens.variant("a type")?;
        let dims = if tokens.peek() == "[" { tokens.numbers()? } else { Vec::new() };
        tokens.expect("=")?;
        let storage = storage(tokens, ty)?;
        let name = if tokens.eat("named") { tokens.string()? } else { without_number(&word[1..]).to_owned() };
        match self.buffers.insert(word, self.kernel.module.add_buffer(&name, ty, &dims, storage)) {
            None => Ok(()),
            Some(_) => Err(tokens.error(format!("`{word}` is declared twice"))),
        }
    }

    fn function(&mut self) -> Parsed<()> {
        let word = self.tokens.next();
        let function = Function { name: without_number(word).to_owned(), body: self.region()? };
        self.functions.insert(word, self.kernel.module.add_function(function));
        Ok(())
    }
}

/// Returns a name such as `sum.3` without the number that makes it unique.
fn without_number(word: &str) -> &str {
    word.split_once('.').map_or(word, |(name, _)| name)
}
