//! The tables behind one kernel's handles. A [`Value`] or a [`Buffer`] is only a number, and the [`Module`] says what
//! it stands for. Passes add entries and never remove any, so a handle stays valid for the whole compilation.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{ArrayLayout, Channel, Const, FaultSite, LaunchParam, Location, Print, Pure, Region, Scalar, Stmt};

/// One scalar, defined once. Later values have greater handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

/// An array of scalars in some memory. Later buffers have greater handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Buffer(pub(crate) u32);

/// The name of a block, for breaks to refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub(crate) u32);

/// The function that a call runs: a position in [`Module::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Callee(pub(crate) u32);

/// A maths function, specialised on its types and on its constant arguments.
#[derive(Clone, Debug, Hash)]
pub struct Function {
    /// Its name, such as `sin`.
    pub name: String,
    /// Its code, which takes the operands and yields the results. It accesses no memory.
    pub body: Region,
}

/// A way to fault: a position in [`Module::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site(pub u32);

/// A line of source, which [`Module::location`] spells out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loc {
    pub(crate) file: u32,
    pub(crate) line: u32,
    pub(crate) access: u32,
}

impl Loc {
    pub(crate) fn new(file: u32, line: u32) -> Self {
        Self { file, line, access: 0 }
    }

    /// Returns the number of the access that a statement has come from, or 0 if it has come from none.
    ///
    /// The accesses to arrays and shared memory are numbered from 1, in the order in which lowering left them. Unlike a
    /// line, that number is the same in every kernel that has the same code.
    pub fn access(self) -> u32 {
        self.access
    }
}

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// A constant, which needs no statement.
    Const(Const),
    /// A launch parameter that the host fills before the launch, which needs no statement.
    Input(LaunchParam),
    /// A pure statement.
    Pure(Pure, SmallVec<[Value; 3]>),
    /// Any other statement, or a region's parameter.
    Opaque,
}

/// The memory that a buffer lies in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// One channel of a kernel's array argument. Its leading axes are the array's.
    Array {
        /// The launch parameter that holds the array's address. The launch parameters after it hold the shape.
        base: LaunchParam,
        /// How its elements are arranged.
        layout: ArrayLayout,
        /// The size of an element, in bytes.
        element: u64,
        /// Which scalars of an element these are.
        channel: Channel,
    },
    /// The block's shared memory. The pass `pack-shared` gives the buffer its byte offset there.
    Shared(Option<u64>),
    /// Private to the thread, or to the SIMD lane, that declares it.
    Local,
    /// A copy for each SIMD lane, which lasts from one lanes loop to the next.
    Lanes,
    /// The device memory that carries variables from task to task, at a byte offset.
    Frame(u64),
    /// Constants, in row-major order.
    Table(Arc<[Const]>),
    /// The GPU's fault [`record`](crate::record).
    Record,
}

/// What a [`Buffer`] stands for.
#[derive(Clone, Debug, Hash)]
pub struct BufferData {
    /// The user's name for it.
    pub name: String,
    /// The type of its scalars.
    pub ty: Scalar,
    /// The extents that are known at JIT time, which are all but the extents of an array argument.
    pub dims: Vec<u64>,
    /// Where it lies.
    pub storage: Storage,
}

impl BufferData {
    /// Returns the product of [`BufferData::dims`].
    pub fn scalar_count(&self) -> u64 {
        self.dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
    }

    /// Returns the size in bytes of [`BufferData::scalar_count`] scalars.
    pub fn bytes(&self) -> u64 {
        self.scalar_count().saturating_mul(self.ty.bytes())
    }

    /// Returns the launch parameters that hold the shape of the buffer's array. There are none if it is not in an
    /// array.
    pub fn shape_params(&self) -> impl Iterator<Item = LaunchParam> + use<> {
        let launch_params = match &self.storage {
            Storage::Array { base, layout, .. } => base.0 + 1..base.0 + 1 + layout.order.len() as u32,
            _ => 0..0,
        };
        launch_params.map(LaunchParam)
    }

    /// Returns the launch parameter that holds the address of the buffer's memory, if that is device memory.
    pub fn base(&self) -> Option<LaunchParam> {
        match self.storage {
            Storage::Array { base, .. } => Some(base),
            Storage::Frame(_) => Some(LaunchParam::FRAME),
            Storage::Record => Some(LaunchParam::RECORD),
            _ => None,
        }
    }
}

/// The arenas of one kernel.
#[derive(Clone, Debug, Default)]
pub struct Module {
    values: Vec<(Scalar, Def)>,
    interned: FxHashMap<(Scalar, Def), Value>,
    buffers: Vec<BufferData>,
    files: Vec<Arc<str>>,
    labels: u32,
    /// The functions that calls refer to.
    pub functions: Vec<Function>,
    /// Every way in which the kernel can fault.
    pub sites: Vec<FaultSite>,
    /// Every place where it prints.
    pub prints: Vec<Print>,
    /// The array that prints append to.
    pub log: Option<Buffer>,
    /// The array in which the race check notes its claims.
    pub shadow: Option<Buffer>,
    /// The array in which exact sums are kept until their loop ends.
    pub bins: Option<Buffer>,
}

impl Hash for Module {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { values, interned: _, buffers, files: _, labels, functions, sites, prints, log, shadow, bins } = self;
        (values, buffers, labels, functions, sites, prints.len(), log, shadow, bins).hash(state);
    }
}

impl Module {
    /// Returns the type of `value`.
    pub fn ty(&self, value: Value) -> Scalar {
        self.values[value.0 as usize].0
    }

    /// Returns where `value` comes from.
    pub fn def(&self, value: Value) -> &Def {
        &self.values[value.0 as usize].1
    }

    /// Returns the constant that `value` is, if it is a constant.
    pub fn as_const(&self, value: Value) -> Option<Const> {
        match self.def(value) {
            Def::Const(constant) => Some(*constant),
            _ => None,
        }
    }

    /// Returns the bits of `value`, if it is a constant.
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        self.as_const(value).map(Const::bits)
    }

    /// Returns the launch parameter that `value` is, if it is an input.
    pub fn as_input(&self, value: Value) -> Option<LaunchParam> {
        if let Def::Input(launch_param) = self.def(value) { Some(*launch_param) } else { None }
    }

    /// Returns whether `value` is a constant or an input, and so visible everywhere.
    pub fn is_global(&self, value: Value) -> bool {
        matches!(self.def(value), Def::Const(_) | Def::Input(_))
    }

    /// Returns the operands of `value`, if it is the result of the binary operation `op`.
    pub fn operands(&self, op: Pure, value: Value) -> Option<(Value, Value)> {
        match self.def(value) {
            Def::Pure(found, args) if *found == op => Some((args[0], args[1])),
            _ => None,
        }
    }

    /// Returns `c` and `n`, if `count` is `if c { n } else { 0 }`. Lowering gives that to a range that may be empty.
    pub fn guarded_count(&self, count: Value) -> Option<(Value, Value)> {
        match self.def(count) {
            Def::Pure(Pure::Select, args) if self.as_bits(args[2]) == Some(0) => Some((args[0], args[1])),
            _ => None,
        }
    }

    /// Returns what `buffer` stands for.
    pub fn buffer(&self, buffer: Buffer) -> &BufferData {
        &self.buffers[buffer.0 as usize]
    }

    /// Returns every buffer, with what it stands for.
    pub fn buffers(&self) -> impl Iterator<Item = (Buffer, &BufferData)> {
        (0..).map(Buffer).zip(&self.buffers)
    }

    /// Returns whether `buffer` is in an array that the user has passed.
    pub fn is_users_array(&self, buffer: Buffer) -> bool {
        matches!(self.buffer(buffer).storage, Storage::Array { .. }) && !self.is_lent(buffer)
    }

    /// Returns whether `buffer` is in an array that the runtime lends to the kernel.
    pub fn is_lent(&self, buffer: Buffer) -> bool {
        [self.log, self.shadow, self.bins].contains(&Some(buffer))
    }

    /// Adds an array of `u64`s whose address is in `base`, and whose length is in the next launch parameter.
    pub(crate) fn add_words(&mut self, name: &str, base: LaunchParam) -> Buffer {
        let layout = ArrayLayout { order: [0].into_iter().collect(), planar: false };
        let channel = Channel { ty: Scalar::U64, offset: 0, axes: Vec::new() };
        self.add_buffer(name, Scalar::U64, &[], Storage::Array { base, layout, element: Scalar::U64.bytes(), channel })
    }

    /// Returns the extents of the array that `buffer` is in.
    pub(crate) fn shape(&mut self, buffer: Buffer) -> Vec<Value> {
        self.buffer(buffer).shape_params().map(|extent| self.input(Scalar::U64, extent)).collect()
    }

    /// Returns the axes of an access's index that choose an element of its array, and the row-major offset that the
    /// other axes have in the buffer's `dims`, if that is a constant. Outside an array, each scalar is an element.
    pub(crate) fn element_of<'s>(&self, access: &'s Stmt) -> (&'s [Value], Option<u64>) {
        match access.op.access().map(|(buffer, _)| (buffer, &self.buffer(buffer).storage)) {
            Some((buffer, Storage::Array { layout, .. })) => {
                let (element, within) = access.index().split_at(layout.order.len());
                (element, self.fixed_offset(buffer, within))
            }
            _ => (access.index(), Some(0)),
        }
    }

    /// Gives each access to an array or to shared memory its [`Loc::access`].
    pub(crate) fn number_accesses(&self, body: &mut Region) {
        let mut count = 0;
        body.walk_mut(&mut |stmt| {
            let storage = stmt.op.access().map(|(buffer, _)| &self.buffer(buffer).storage);
            if let Some(Storage::Array { .. } | Storage::Shared(_)) = storage {
                count += 1;
                stmt.loc.access = count;
            }
        });
    }

    /// Returns the function that a call runs.
    pub fn function(&self, callee: Callee) -> &Function {
        &self.functions[callee.0 as usize]
    }

    pub(crate) fn add_function(&mut self, function: Function) -> Callee {
        self.functions.push(function);
        Callee(self.functions.len() as u32 - 1)
    }

    pub(crate) fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// Returns the file and line of a [`Loc`].
    pub fn location(&self, loc: Loc) -> Location {
        Location { file: self.files[loc.file as usize].clone(), line: loc.line }
    }

    /// Returns whether `stmt` can print. No check may move ahead of such a statement, or a fault would lose the printed
    /// line.
    pub(crate) fn can_print(&self, stmt: &Stmt) -> bool {
        self.log.is_some() && stmt.any(&|inner| inner.op.written() == self.log)
    }

    pub(crate) fn define(&mut self, ty: Scalar, def: Def) -> Value {
        let value = self.next_value();
        self.values.push((ty, def));
        value
    }

    /// Returns a new value whose definition is [`Def::Opaque`].
    pub(crate) fn fresh(&mut self, ty: Scalar) -> Value {
        self.define(ty, Def::Opaque)
    }

    /// Returns the handle that the next new value will get. Every existing value is less than it.
    pub(crate) fn next_value(&self) -> Value {
        Value(self.values.len() as u32)
    }

    fn intern(&mut self, ty: Scalar, def: Def) -> Value {
        let key = (ty, def);
        if let Some(&value) = self.interned.get(&key) {
            return value;
        }
        let value = self.define(ty, key.1.clone());
        self.interned.insert(key, value);
        value
    }

    pub(crate) fn constant(&mut self, constant: impl Into<Const>) -> Value {
        let constant = constant.into();
        self.intern(constant.ty(), Def::Const(constant))
    }

    pub(crate) fn int(&mut self, ty: Scalar, value: i128) -> Value {
        self.constant(Const::int(ty, value))
    }

    pub(crate) fn input(&mut self, ty: Scalar, launch_param: LaunchParam) -> Value {
        self.intern(ty, Def::Input(launch_param))
    }

    pub(crate) fn add_buffer(&mut self, name: &str, ty: Scalar, dims: &[u64], storage: Storage) -> Buffer {
        let buffer = self.next_buffer();
        self.buffers.push(BufferData { name: name.to_owned(), ty, dims: dims.to_vec(), storage });
        buffer
    }

    pub(crate) fn next_buffer(&self) -> Buffer {
        Buffer(self.buffers.len() as u32)
    }

    pub(crate) fn buffer_mut(&mut self, buffer: Buffer) -> &mut BufferData {
        &mut self.buffers[buffer.0 as usize]
    }

    pub(crate) fn add_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub(crate) fn add_site(&mut self, site: FaultSite) -> Site {
        self.sites.push(site);
        Site(self.sites.len() as u32 - 1)
    }

    pub(crate) fn add_file(&mut self, path: &str) -> u32 {
        let known = self.files.iter().position(|file| **file == *path);
        known.unwrap_or_else(|| {
            self.files.push(path.into());
            self.files.len() - 1
        }) as u32
    }
}
