//! The table of built-ins, with one row for each.
//!
//! To add a built-in, add its row here. rustc then reports the one `match` in `ir/src/lower` that has to lower it.

use crate::Passing;

// A row is `Variant = path;`. The path of a generic function ends in any arguments that the function accepts, in square
// brackets. They are used only to ask rustc for the function's full name.
functions! {
    /// A function of std's, or `ndrange`.
    General(GeneralFn) {
        NdRange = ndrange[1, usize];
        Some = Some[u8];
        Swap = mem::swap[u8];
        Replace = mem::replace[u8];
        Min = cmp::min[u8];
        Max = cmp::max[u8];
        ColdPath = hint::cold_path;
    }

    /// A function of the module `atomic`.
    Atomic(AtomicFn) {
        Load = atomic::load[u8];
        Store = atomic::store[u8];
        Add = atomic::add[u8];
        Sub = atomic::sub[u8];
        Mul = atomic::mul[u8];
        Min = atomic::min[u8];
        Max = atomic::max[u8];
        And = atomic::and[u8];
        Or = atomic::or[u8];
        Xor = atomic::xor[u8];
        Swap = atomic::swap[u8];
        CompareExchange = atomic::compare_exchange[u8];
    }

    /// A function of the module `block`.
    Block(BlockFn) {
        ThreadIdx = block::thread_idx;
        Idx = block::idx;
        Dim = block::dim;
        ThreadCount = block::thread_count;
        Sync = block::sync;
        Broadcast = block::broadcast[u8];
        Sum = block::sum[u8];
        Min = block::min[u8];
        Max = block::max[u8];
        Scan = block::scan[u8];
        ExclusiveScan = block::exclusive_scan[u8];
    }

    /// A function of the module `subgroup`.
    Subgroup(SubgroupFn) {
        Size = subgroup::size;
        Lane = subgroup::lane;
        Shuffle = subgroup::shuffle[u8];
        ShuffleDown = subgroup::shuffle_down[u8];
        ShuffleXor = subgroup::shuffle_xor[u8];
        Broadcast = subgroup::broadcast[u8];
        Ballot = subgroup::ballot;
        Any = subgroup::any;
        All = subgroup::all;
        Sum = subgroup::sum[u8];
        Min = subgroup::min[u8];
        Max = subgroup::max[u8];
    }

    // These are not recognised by a path. The code that reads a conversion or a constant reports them.
    _ {
        /// The conversion of a type to itself, by `from` or `into`.
        Identity = "identity";
        /// `None`, of an `Option` that is not a `KernelValue`, such as `Option<&T>`.
        None = "None";
        /// `mem::swap` of two references, which leaves alone what they refer to.
        SwapReferences = "swap of references";
    }
}

// A row is `Variant = name[generics](parameters) -> Result where [bounds];`, with the signature that std gives the
// method. Rows are grouped under the traits of `src/support/methods.rs` that get their shadow methods, and those traits
// decide which types have the method. The rows under `[]` have a shadow method that is written by hand, usually because
// it has to tell lowering a type that the arguments do not show.
methods! {
    /// A method that is lowered the same way whatever its receiver is, or a function that has no receiver. No other
    /// family can use these names.
    general: GeneralMethod {
        [OptionBorrows] {
            AsRef = as_ref(&self) -> Option<&T>;
            AsMut = as_mut(&mut self) -> Option<&mut T>;
            // The macros rewrite `option.expect("text")` as a `match` on `option.expect()`.
            Expect = expect(self) -> Option<T>;
        }
        // These are for the methods of std that `src/support` writes in the language. A *stream* is an iterator that
        // is made of a state and closures, and `way` says how a loop visits its items: see `lower/stream.rs`.
        [Internals] {
            Disguise = disguise[R](self) -> R;
            Only = only_if(self, condition: bool) -> Option<Self>;
            Forward = forward_stream[B, R](self, next: impl FnMut(&mut Self, u8) -> Option<B>) -> R;
            Stream = stream[B, R](
                self,
                is_stateless: bool,
                next: impl FnMut(&mut Self, u8) -> Option<B>,
                each: impl FnOnce(Self, u8, fn(B))
            ) -> R;
            State = stream_state[S](&mut self) -> &mut S;
            Pull = pull(&mut self, way: u8) -> Option<Self::Item> where [Self: Iterator];
            Along = along(self, way: u8) -> Self where [Self: IntoIterator];
            Reversed = reversed(self) -> core::iter::Rev<Self>;
            IsShort = is_short(&self) -> bool;
            IsCounted = is_counted(&self) -> bool;
            Snapshot = snapshot(&self) -> Self;
        }
        [RowMethods] {
            Row = row(&self, index: usize) -> &Self::Row;
            RowMut = row_mut(&mut self, index: usize) -> &mut Self::Row;
        }
        [AxisMethods] {
            IndexAxis = index_axis(&self, axis: usize, index: usize) -> &Self::View;
            IndexAxisMut = index_axis_mut(&mut self, axis: usize, index: usize) -> &mut Self::View;
        }
        [SubRangeMethods] {
            Slice = slice(&self, range: core::ops::Range<usize>) -> &Self;
            SliceMut = slice_mut(&mut self, range: core::ops::Range<usize>) -> &mut Self;
        }
        [] {
            NewSharedArray = new(shape: [usize; N]) -> Self;
            FullLocalArray = full(shape: [usize; N], value: T) -> Self;
            ArrayFromFn = from_fn[F: FnMut(usize) -> T](item: F) -> [T; N];
            // A `clone` that is built in is a copy, so it reads its receiver by value.
            Clone = clone(self) -> Self;
            From = from[S](value: S) -> Self;
            Into = into[U](self) -> U;
            FromF64 = from_f64(value: f64) -> Self;
            FromI64 = from_i64(value: i64) -> Self;
            FromNumber = from_number[S: Number](value: S) -> Self;
            ToF64 = to_f64(self) -> f64;
            ToI64 = to_i64(self) -> i64;
            FromBits = from_bits(bits: Self::Bits) -> Self;
            // These are `sum` and `product`, where the result is a number.
            AddUp = add_up[S](self) -> S;
            MultiplyUp = multiply_up[S](self) -> S;
        }
    }

    /// A method that is lowered the same way for integers and floats.
    number: NumberMethod {
        [NumberMethods] {
            Min = min(self, other: Self) -> Self;
            Max = max(self, other: Self) -> Self;
            Clamp = clamp(self, min: Self, max: Self) -> Self;
        }
    }

    /// A method of floats that is exactly one operation of the IR.
    float_operation: FloatOperation {
        [FloatMethods, HalfMethods] {
            CopySign = copysign(self, sign: Self) -> Self;
        }
        [FloatMethods] {
            Abs = abs(self) -> Self;
            Floor = floor(self) -> Self;
            Ceil = ceil(self) -> Self;
            Trunc = trunc(self) -> Self;
            RoundTiesEven = round_ties_even(self) -> Self;
            MulAdd = mul_add(self, factor: Self, term: Self) -> Self;
            ToBits = to_bits(self) -> Self::Bits;
        }
        [HalfMethods] {
            FromF32 = from_f32(value: f32) -> Self;
            FromF32Const = from_f32_const(value: f32) -> Self;
            ToF32 = to_f32(self) -> f32;
            ToF32Const = to_f32_const(self) -> f32;
            ToF64Const = to_f64_const(self) -> f64;
        }
    }

    /// Any other method of floats. `sin`, `exp` and their like are not built in, as `src/maths` has them as `#[func]`s.
    float: FloatMethod {
        [FloatMethods, HalfMethods] {
            Signum = signum(self) -> Self;
            IsNan = is_nan(self) -> bool;
            IsFinite = is_finite(self) -> bool;
            IsInfinite = is_infinite(self) -> bool;
            IsNormal = is_normal(self) -> bool;
            IsSignPositive = is_sign_positive(self) -> bool;
            IsSignNegative = is_sign_negative(self) -> bool;
        }
        [FloatMethods] {
            Sqrt = sqrt(self) -> Self;
            Recip = recip(self) -> Self;
            Round = round(self) -> Self;
            Fract = fract(self) -> Self;
            ToDegrees = to_degrees(self) -> Self;
            ToRadians = to_radians(self) -> Self;
            NextUp = next_up(self) -> Self;
            NextDown = next_down(self) -> Self;
            Midpoint = midpoint(self, other: Self) -> Self;
            IsSubnormal = is_subnormal(self) -> bool;
        }
        // These share the shadow methods of `NumberMethods` with the rows for integers.
        [] {
            DivEuclid = div_euclid(self, divisor: Self) -> Self;
            RemEuclid = rem_euclid(self, divisor: Self) -> Self;
        }
    }

    /// A method of integers. `Int` in a list of traits says that the public trait `Int` has those methods too.
    int: IntMethod {
        [NumberMethods, Int] {
            DivEuclid = div_euclid(self, divisor: Self) -> Self;
            RemEuclid = rem_euclid(self, divisor: Self) -> Self;
        }
        [IntMethods, Int] {
            WrappingAdd = wrapping_add(self, other: Self) -> Self;
            WrappingSub = wrapping_sub(self, other: Self) -> Self;
            WrappingMul = wrapping_mul(self, other: Self) -> Self;
            WrappingDiv = wrapping_div(self, other: Self) -> Self;
            WrappingRem = wrapping_rem(self, other: Self) -> Self;
            WrappingNeg = wrapping_neg(self) -> Self;
            WrappingShl = wrapping_shl(self, amount: u32) -> Self;
            WrappingShr = wrapping_shr(self, amount: u32) -> Self;
            WrappingPow = wrapping_pow(self, exponent: u32) -> Self;
            SaturatingAdd = saturating_add(self, other: Self) -> Self;
            SaturatingSub = saturating_sub(self, other: Self) -> Self;
            SaturatingMul = saturating_mul(self, other: Self) -> Self;
            OverflowingAdd = overflowing_add(self, other: Self) -> (Self, bool);
            OverflowingSub = overflowing_sub(self, other: Self) -> (Self, bool);
            OverflowingMul = overflowing_mul(self, other: Self) -> (Self, bool);
            Pow = pow(self, exponent: u32) -> Self;
            Isqrt = isqrt(self) -> Self;
            Ilog2 = ilog2(self) -> u32;
            CountOnes = count_ones(self) -> u32;
            CountZeros = count_zeros(self) -> u32;
            LeadingZeros = leading_zeros(self) -> u32;
            LeadingOnes = leading_ones(self) -> u32;
            TrailingZeros = trailing_zeros(self) -> u32;
            TrailingOnes = trailing_ones(self) -> u32;
            RotateLeft = rotate_left(self, amount: u32) -> Self;
            RotateRight = rotate_right(self, amount: u32) -> Self;
            ReverseBits = reverse_bits(self) -> Self;
            SwapBytes = swap_bytes(self) -> Self;
        }
        [IntMethods] {
            Ilog10 = ilog10(self) -> u32;
            Midpoint = midpoint(self, other: Self) -> Self;
            AbsDiff = abs_diff(self, other: Self) -> Self::Magnitude;
            WrappingDivEuclid = wrapping_div_euclid(self, other: Self) -> Self;
            WrappingRemEuclid = wrapping_rem_euclid(self, other: Self) -> Self;
        }
        [SignedMethods] {
            Abs = abs(self) -> Self;
            WrappingAbs = wrapping_abs(self) -> Self;
            SaturatingAbs = saturating_abs(self) -> Self;
            UnsignedAbs = unsigned_abs(self) -> Self::Unsigned;
            SaturatingNeg = saturating_neg(self) -> Self;
            Signum = signum(self) -> Self;
            IsPositive = is_positive(self) -> bool;
            IsNegative = is_negative(self) -> bool;
            CastUnsigned = cast_unsigned(self) -> Self::Unsigned;
            WrappingAddUnsigned = wrapping_add_unsigned(self, other: Self::Unsigned) -> Self;
            WrappingSubUnsigned = wrapping_sub_unsigned(self, other: Self::Unsigned) -> Self;
        }
        [UnsignedMethods] {
            IsPowerOfTwo = is_power_of_two(self) -> bool;
            NextPowerOfTwo = next_power_of_two(self) -> Self;
            DivCeil = div_ceil(self, other: Self) -> Self;
            IsMultipleOf = is_multiple_of(self, other: Self) -> bool;
            NextMultipleOf = next_multiple_of(self, other: Self) -> Self;
            CastSigned = cast_signed(self) -> Self::Signed;
            WrappingAddSigned = wrapping_add_signed(self, other: Self::Signed) -> Self;
            WrappingSubSigned = wrapping_sub_signed(self, other: Self::Signed) -> Self;
        }
    }

    /// A method of arrays of every kind and rank: `Array`, `SharedArray`, `LocalArray`, `[T]` and `[T; N]`.
    array: ArrayMethod {
        [GridMethods, SliceMethods] {
            Len = len(&self) -> usize;
            IsEmpty = is_empty(&self) -> bool;
            Iter = iter(&self) -> core::slice::Iter<'_, T>;
            IterMut = iter_mut(&mut self) -> core::slice::IterMut<'_, T>;
        }
        [GridMethods] {
            Shape = shape(&self) -> [usize; N];
            CopyFrom = copy_from[S: Elements<T, N> + ?Sized](&mut self, source: &S);
        }
        [SliceMethods] {
            Swap = swap(&mut self, a: usize, b: usize);
            CopyFromSlice = copy_from_slice(&mut self, source: &[T]);
        }
        // These are for the methods of slices that `src/support` writes in the language. They check no bounds.
        [SliceInternals] {
            Part = part(&self, start: usize, len: usize) -> &[T];
            Chunk = chunk[const N: usize](&self, start: usize, len: usize) -> &[T; N];
        }
        [] {
            Get = get[I](&self, index: I) -> Option<&T>;
            GetMut = get_mut[I](&mut self, index: I) -> Option<&mut T>;
            Fill = fill(&mut self, value: T);
            Map = map[F: FnMut(T) -> U, U](self, function: F) -> [U; N];
        }
    }

    /// A method of ranges that does not iterate.
    range: RangeMethod {
        [RangeMethods] {
            Contains = contains(&self, item: &T) -> bool;
        }
        [BoundedRangeMethods] {
            IsEmpty = is_empty(&self) -> bool;
        }
        [InclusiveRangeMethods] {
            Start = start(&self) -> &T;
            End = end(&self) -> &T;
        }
    }

    /// A method of iterators that has no body in the language.
    sequence: SequenceMethod {
        [IntoIteratorMethods] {
            IntoIter = into_iter(self) -> Self::IntoIter;
        }
        [ExactSizeMethods] {
            Len = len(&self) -> usize;
        }
    }

    /// A method of iterators that lowering works out directly, if it can count the iterator's items. For any other
    /// iterator it inlines the method's body, which is in `src/support/standard`.
    counted: CountedMethod {
        [] {
            Rev = rev(self);
            StepBy = step_by(self, step: usize);
            Skip = skip(self, count: usize);
            Take = take(self, count: usize);
            Enumerate = enumerate(self);
            Zip = zip[U: IntoIterator](self, other: U);
            Map = map[F](self, function: F);
            Copied = copied(self);
            Fuse = fuse(self);
            Count = count(self);
            Last = last(self);
        }
    }
}
