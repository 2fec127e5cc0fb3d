//! Gives vectors their swizzles: `v.zyx()` lists components in any order, and `v.with_xz(u)` replaces some.
//!
//! A swizzle's own name says which components it takes, so the tables below hold only names: that of each method, and
//! that of its shadow method. The shadow methods lead to two generic `#[func]`s, for the reason that `forward.rs`
//! gives.

use std::array::from_fn;
use std::marker::PhantomData;

use super::forward::fact_of;
use super::public::Vector;
use crate::__private::{Call, Callee, Fact, Takes, never};
use crate::{KernelValue, func};

/// Marks the vectors that have the first `COUNT` of the components `x`, `y`, `z` and `w`.
#[diagnostic::on_unimplemented(message = "`{Self}` lacks a component that this swizzle names")]
pub trait HasComponents<const COUNT: usize> {}

impl<T> HasComponents<2> for Vector<T, 2> {}
impl<T> HasComponents<2> for Vector<T, 3> {}
impl<T> HasComponents<2> for Vector<T, 4> {}
impl<T> HasComponents<3> for Vector<T, 3> {}
impl<T> HasComponents<3> for Vector<T, 4> {}
impl<T> HasComponents<4> for Vector<T, 4> {}

/// Returns the indices that the last `len` letters of `name` stand for, with two bits for each and the first lowest.
#[inline]
const fn indices(name: &str, len: usize) -> usize {
    let letters = name.as_bytes().split_at(name.len() - len).1;
    let mut packed = 0;
    let mut k = 0;
    while k < len {
        let index = if letters[k] == b'w' { 3 } else { letters[k] - b'x' };
        packed |= (index as usize) << (2 * k);
        k += 1;
    }
    packed
}

#[func]
impl<T: KernelValue, const N: usize> Vector<T, N> {
    fn swizzle<const LEN: usize>(self, indices: usize) -> Vector<T, LEN> {
        Vector(from_fn(|k| self.0[(indices >> (2 * k)) & 3]))
    }

    fn replace<const LEN: usize>(mut self, indices: usize, rhs: Vector<T, LEN>) -> Self {
        #[unroll]
        for k in 0..LEN {
            self.0[(indices >> (2 * k)) & 3] = rhs.0[k];
        }
        self
    }

    fn swizzle_by<const LEN: usize, const INDICES: usize>(self) -> Vector<T, LEN> {
        self.swizzle(INDICES)
    }

    fn replace_by<const LEN: usize, const INDICES: usize>(self, rhs: Vector<T, LEN>) -> Self {
        self.replace(INDICES, rhs)
    }
}

/// The callee of a swizzle of the vector `V`, which `REPLACES` components or only reads them.
pub struct Swizzle<V, const REPLACES: bool, const LEN: usize, const INDICES: usize>(PhantomData<V>);

impl<T: KernelValue, const N: usize, const REPLACES: bool, const LEN: usize, const INDICES: usize> Callee
    for Swizzle<Vector<T, N>, REPLACES, LEN, INDICES>
{
    fn fact() -> Fact {
        let vector = Vector::<T, N>::splat(T::placeholder());
        if REPLACES {
            fact_of(vector.replace_by_in_kernel::<LEN, INDICES>(Vector::splat(T::placeholder())))
        } else {
            fact_of(vector.swizzle_by_in_kernel::<LEN, INDICES>())
        }
    }
}

/// Each row has the number of components that the vector needs, the number that the names list, and the names.
macro_rules! swizzles {
    ($($needed:literal => $len:literal: $($name:ident / $shadow:ident)*;)*) => {$(
        impl<T: KernelValue, const N: usize> Vector<T, N> where Self: HasComponents<$needed> {$(
            /// Returns the components that the name lists.
            #[inline]
            pub fn $name(self) -> Vector<T, $len> {
                self.swizzle(indices(stringify!($name), $len))
            }

            #[doc(hidden)]
            pub fn $shadow(self)
            -> Call<Swizzle<Self, false, $len, { indices(stringify!($name), $len) }>, Vector<T, $len>, Takes<Self>> {
                never()
            }
        )*}
    )*};
}

swizzles! {
    2 => 2: xx/xx_in_kernel xy/xy_in_kernel yx/yx_in_kernel yy/yy_in_kernel;
    2 => 3: xxx/xxx_in_kernel xxy/xxy_in_kernel xyx/xyx_in_kernel xyy/xyy_in_kernel yxx/yxx_in_kernel yxy/yxy_in_kernel
        yyx/yyx_in_kernel yyy/yyy_in_kernel;
    2 => 4: xxxx/xxxx_in_kernel xxxy/xxxy_in_kernel xxyx/xxyx_in_kernel xxyy/xxyy_in_kernel xyxx/xyxx_in_kernel
        xyxy/xyxy_in_kernel xyyx/xyyx_in_kernel xyyy/xyyy_in_kernel yxxx/yxxx_in_kernel yxxy/yxxy_in_kernel
        yxyx/yxyx_in_kernel yxyy/yxyy_in_kernel yyxx/yyxx_in_kernel yyxy/yyxy_in_kernel yyyx/yyyx_in_kernel
        yyyy/yyyy_in_kernel;
    3 => 2: xz/xz_in_kernel yz/yz_in_kernel zx/zx_in_kernel zy/zy_in_kernel zz/zz_in_kernel;
    3 => 3: xxz/xxz_in_kernel xyz/xyz_in_kernel xzx/xzx_in_kernel xzy/xzy_in_kernel xzz/xzz_in_kernel yxz/yxz_in_kernel
        yyz/yyz_in_kernel yzx/yzx_in_kernel yzy/yzy_in_kernel yzz/yzz_in_kernel zxx/zxx_in_kernel zxy/zxy_in_kernel
        zxz/zxz_in_kernel zyx/zyx_in_kernel zyy/zyy_in_kernel zyz/zyz_in_kernel zzx/zzx_in_kernel zzy/zzy_in_kernel
        zzz/zzz_in_kernel;
    3 => 4: xxxz/xxxz_in_kernel xxyz/xxyz_in_kernel xxzx/xxzx_in_kernel xxzy/xxzy_in_kernel xxzz/xxzz_in_kernel
        xyxz/xyxz_in_kernel xyyz/xyyz_in_kernel xyzx/xyzx_in_kernel xyzy/xyzy_in_kernel xyzz/xyzz_in_kernel
        xzxx/xzxx_in_kernel xzxy/xzxy_in_kernel xzxz/xzxz_in_kernel xzyx/xzyx_in_kernel xzyy/xzyy_in_kernel
        xzyz/xzyz_in_kernel xzzx/xzzx_in_kernel xzzy/xzzy_in_kernel xzzz/xzzz_in_kernel yxxz/yxxz_in_kernel
        yxyz/yxyz_in_kernel yxzx/yxzx_in_kernel yxzy/yxzy_in_kernel yxzz/yxzz_in_kernel yyxz/yyxz_in_kernel
        yyyz/yyyz_in_kernel yyzx/yyzx_in_kernel yyzy/yyzy_in_kernel yyzz/yyzz_in_kernel yzxx/yzxx_in_kernel
        yzxy/yzxy_in_kernel yzxz/yzxz_in_kernel yzyx/yzyx_in_kernel yzyy/yzyy_in_kernel yzyz/yzyz_in_kernel
        yzzx/yzzx_in_kernel yzzy/yzzy_in_kernel yzzz/yzzz_in_kernel zxxx/zxxx_in_kernel zxxy/zxxy_in_kernel
        zxxz/zxxz_in_kernel zxyx/zxyx_in_kernel zxyy/zxyy_in_kernel zxyz/zxyz_in_kernel zxzx/zxzx_in_kernel
        zxzy/zxzy_in_kernel zxzz/zxzz_in_kernel zyxx/zyxx_in_kernel zyxy/zyxy_in_kernel zyxz/zyxz_in_kernel
        zyyx/zyyx_in_kernel zyyy/zyyy_in_kernel zyyz/zyyz_in_kernel zyzx/zyzx_in_kernel zyzy/zyzy_in_kernel
        zyzz/zyzz_in_kernel zzxx/zzxx_in_kernel zzxy/zzxy_in_kernel zzxz/zzxz_in_kernel zzyx/zzyx_in_kernel
        zzyy/zzyy_in_kernel zzyz/zzyz_in_kernel zzzx/zzzx_in_kernel zzzy/zzzy_in_kernel zzzz/zzzz_in_kernel;
    4 => 2: xw/xw_in_kernel yw/yw_in_kernel zw/zw_in_kernel wx/wx_in_kernel wy/wy_in_kernel wz/wz_in_kernel
        ww/ww_in_kernel;
    4 => 3: xxw/xxw_in_kernel xyw/xyw_in_kernel xzw/xzw_in_kernel xwx/xwx_in_kernel xwy/xwy_in_kernel xwz/xwz_in_kernel
        xww/xww_in_kernel yxw/yxw_in_kernel yyw/yyw_in_kernel yzw/yzw_in_kernel ywx/ywx_in_kernel ywy/ywy_in_kernel
        ywz/ywz_in_kernel yww/yww_in_kernel zxw/zxw_in_kernel zyw/zyw_in_kernel zzw/zzw_in_kernel zwx/zwx_in_kernel
        zwy/zwy_in_kernel zwz/zwz_in_kernel zww/zww_in_kernel wxx/wxx_in_kernel wxy/wxy_in_kernel wxz/wxz_in_kernel
        wxw/wxw_in_kernel wyx/wyx_in_kernel wyy/wyy_in_kernel wyz/wyz_in_kernel wyw/wyw_in_kernel wzx/wzx_in_kernel
        wzy/wzy_in_kernel wzz/wzz_in_kernel wzw/wzw_in_kernel wwx/wwx_in_kernel wwy/wwy_in_kernel wwz/wwz_in_kernel
        www/www_in_kernel;
    4 => 4: xxxw/xxxw_in_kernel xxyw/xxyw_in_kernel xxzw/xxzw_in_kernel xxwx/xxwx_in_kernel xxwy/xxwy_in_kernel
        xxwz/xxwz_in_kernel xxww/xxww_in_kernel xyxw/xyxw_in_kernel xyyw/xyyw_in_kernel xyzw/xyzw_in_kernel
        xywx/xywx_in_kernel xywy/xywy_in_kernel xywz/xywz_in_kernel xyww/xyww_in_kernel xzxw/xzxw_in_kernel
        xzyw/xzyw_in_kernel xzzw/xzzw_in_kernel xzwx/xzwx_in_kernel xzwy/xzwy_in_kernel xzwz/xzwz_in_kernel
        xzww/xzww_in_kernel xwxx/xwxx_in_kernel xwxy/xwxy_in_kernel xwxz/xwxz_in_kernel xwxw/xwxw_in_kernel
        xwyx/xwyx_in_kernel xwyy/xwyy_in_kernel xwyz/xwyz_in_kernel xwyw/xwyw_in_kernel xwzx/xwzx_in_kernel
        xwzy/xwzy_in_kernel xwzz/xwzz_in_kernel xwzw/xwzw_in_kernel xwwx/xwwx_in_kernel xwwy/xwwy_in_kernel
        xwwz/xwwz_in_kernel xwww/xwww_in_kernel yxxw/yxxw_in_kernel yxyw/yxyw_in_kernel yxzw/yxzw_in_kernel
        yxwx/yxwx_in_kernel yxwy/yxwy_in_kernel yxwz/yxwz_in_kernel yxww/yxww_in_kernel yyxw/yyxw_in_kernel
        yyyw/yyyw_in_kernel yyzw/yyzw_in_kernel yywx/yywx_in_kernel yywy/yywy_in_kernel yywz/yywz_in_kernel
        yyww/yyww_in_kernel yzxw/yzxw_in_kernel yzyw/yzyw_in_kernel yzzw/yzzw_in_kernel yzwx/yzwx_in_kernel
        yzwy/yzwy_in_kernel yzwz/yzwz_in_kernel yzww/yzww_in_kernel ywxx/ywxx_in_kernel ywxy/ywxy_in_kernel
        ywxz/ywxz_in_kernel ywxw/ywxw_in_kernel ywyx/ywyx_in_kernel ywyy/ywyy_in_kernel ywyz/ywyz_in_kernel
        ywyw/ywyw_in_kernel ywzx/ywzx_in_kernel ywzy/ywzy_in_kernel ywzz/ywzz_in_kernel ywzw/ywzw_in_kernel
        ywwx/ywwx_in_kernel ywwy/ywwy_in_kernel ywwz/ywwz_in_kernel ywww/ywww_in_kernel zxxw/zxxw_in_kernel
        zxyw/zxyw_in_kernel zxzw/zxzw_in_kernel zxwx/zxwx_in_kernel zxwy/zxwy_in_kernel zxwz/zxwz_in_kernel
        zxww/zxww_in_kernel zyxw/zyxw_in_kernel zyyw/zyyw_in_kernel zyzw/zyzw_in_kernel zywx/zywx_in_kernel
        zywy/zywy_in_kernel zywz/zywz_in_kernel zyww/zyww_in_kernel zzxw/zzxw_in_kernel zzyw/zzyw_in_kernel
        zzzw/zzzw_in_kernel zzwx/zzwx_in_kernel zzwy/zzwy_in_kernel zzwz/zzwz_in_kernel zzww/zzww_in_kernel
        zwxx/zwxx_in_kernel zwxy/zwxy_in_kernel zwxz/zwxz_in_kernel zwxw/zwxw_in_kernel zwyx/zwyx_in_kernel
        zwyy/zwyy_in_kernel zwyz/zwyz_in_kernel zwyw/zwyw_in_kernel zwzx/zwzx_in_kernel zwzy/zwzy_in_kernel
        zwzz/zwzz_in_kernel zwzw/zwzw_in_kernel zwwx/zwwx_in_kernel zwwy/zwwy_in_kernel zwwz/zwwz_in_kernel
        zwww/zwww_in_kernel wxxx/wxxx_in_kernel wxxy/wxxy_in_kernel wxxz/wxxz_in_kernel wxxw/wxxw_in_kernel
        wxyx/wxyx_in_kernel wxyy/wxyy_in_kernel wxyz/wxyz_in_kernel wxyw/wxyw_in_kernel wxzx/wxzx_in_kernel
        wxzy/wxzy_in_kernel wxzz/wxzz_in_kernel wxzw/wxzw_in_kernel wxwx/wxwx_in_kernel wxwy/wxwy_in_kernel
        wxwz/wxwz_in_kernel wxww/wxww_in_kernel wyxx/wyxx_in_kernel wyxy/wyxy_in_kernel wyxz/wyxz_in_kernel
        wyxw/wyxw_in_kernel wyyx/wyyx_in_kernel wyyy/wyyy_in_kernel wyyz/wyyz_in_kernel wyyw/wyyw_in_kernel
        wyzx/wyzx_in_kernel wyzy/wyzy_in_kernel wyzz/wyzz_in_kernel wyzw/wyzw_in_kernel wywx/wywx_in_kernel
        wywy/wywy_in_kernel wywz/wywz_in_kernel wyww/wyww_in_kernel wzxx/wzxx_in_kernel wzxy/wzxy_in_kernel
        wzxz/wzxz_in_kernel wzxw/wzxw_in_kernel wzyx/wzyx_in_kernel wzyy/wzyy_in_kernel wzyz/wzyz_in_kernel
        wzyw/wzyw_in_kernel wzzx/wzzx_in_kernel wzzy/wzzy_in_kernel wzzz/wzzz_in_kernel wzzw/wzzw_in_kernel
        wzwx/wzwx_in_kernel wzwy/wzwy_in_kernel wzwz/wzwz_in_kernel wzww/wzww_in_kernel wwxx/wwxx_in_kernel
        wwxy/wwxy_in_kernel wwxz/wwxz_in_kernel wwxw/wwxw_in_kernel wwyx/wwyx_in_kernel wwyy/wwyy_in_kernel
        wwyz/wwyz_in_kernel wwyw/wwyw_in_kernel wwzx/wwzx_in_kernel wwzy/wwzy_in_kernel wwzz/wwzz_in_kernel
        wwzw/wwzw_in_kernel wwwx/wwwx_in_kernel wwwy/wwwy_in_kernel wwwz/wwwz_in_kernel wwww/wwww_in_kernel;
}

/// The rows are like those of `swizzles`.
macro_rules! replacements {
    ($($needed:literal => $len:literal: $($name:ident / $shadow:ident)*;)*) => {$(
        impl<T: KernelValue, const N: usize> Vector<T, N> where Self: HasComponents<$needed> {$(
            /// Returns this vector with the components that the name lists taken from `rhs`, in order.
            #[inline]
            pub fn $name(self, rhs: Vector<T, $len>) -> Self {
                self.replace(indices(stringify!($name), $len), rhs)
            }

            #[doc(hidden)]
            pub fn $shadow(self, _: Vector<T, $len>)
            -> Call<Swizzle<Self, true, $len, { indices(stringify!($name), $len) }>, Self, Takes<Self>> {
                never()
            }
        )*}
    )*};
}

replacements! {
    3 => 2: with_xy/with_xy_in_kernel with_xz/with_xz_in_kernel with_yx/with_yx_in_kernel with_yz/with_yz_in_kernel
        with_zx/with_zx_in_kernel with_zy/with_zy_in_kernel;
    4 => 2: with_xw/with_xw_in_kernel with_yw/with_yw_in_kernel with_zw/with_zw_in_kernel with_wx/with_wx_in_kernel
        with_wy/with_wy_in_kernel with_wz/with_wz_in_kernel;
    4 => 3: with_xyz/with_xyz_in_kernel with_xyw/with_xyw_in_kernel with_xzy/with_xzy_in_kernel
        with_xzw/with_xzw_in_kernel with_xwy/with_xwy_in_kernel with_xwz/with_xwz_in_kernel with_yxz/with_yxz_in_kernel
        with_yxw/with_yxw_in_kernel with_yzx/with_yzx_in_kernel with_yzw/with_yzw_in_kernel with_ywx/with_ywx_in_kernel
        with_ywz/with_ywz_in_kernel with_zxy/with_zxy_in_kernel with_zxw/with_zxw_in_kernel with_zyx/with_zyx_in_kernel
        with_zyw/with_zyw_in_kernel with_zwx/with_zwx_in_kernel with_zwy/with_zwy_in_kernel with_wxy/with_wxy_in_kernel
        with_wxz/with_wxz_in_kernel with_wyx/with_wyx_in_kernel with_wyz/with_wyz_in_kernel with_wzx/with_wzx_in_kernel
        with_wzy/with_wzy_in_kernel;
}
