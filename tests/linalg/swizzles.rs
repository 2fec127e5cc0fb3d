//! Compares the swizzles with glam's: all of them on the host, and some of each shape in a kernel.

macro_rules! compare {
    ($input:tt $argument:tt: $($name:ident)*) => {$(
        assert_eq!(
            quadrille::Vector::from_array($input).$name $argument.to_array(),
            glam::IVec4::from_array($input).$name $argument.to_array(),
            stringify!($name)
        );
    )*};
}

#[test]
fn every_swizzle_takes_the_components_that_it_names() {
    use glam::Vec4Swizzles;

    compare! {
        [1, 2, 3, 4] ():
        xx xy xz xw yx yy yz yw zx zy zz zw wx wy wz ww xxx xxy xxz xxw xyx xyy xyz xyw xzx xzy xzz xzw xwx xwy xwz xww
        yxx yxy yxz yxw yyx yyy yyz yyw yzx yzy yzz yzw ywx ywy ywz yww zxx zxy zxz zxw zyx zyy zyz zyw zzx zzy zzz zzw
        zwx zwy zwz zww wxx wxy wxz wxw wyx wyy wyz wyw wzx wzy wzz wzw wwx wwy wwz www xxxx xxxy xxxz xxxw xxyx xxyy
        xxyz xxyw xxzx xxzy xxzz xxzw xxwx xxwy xxwz xxww xyxx xyxy xyxz xyxw xyyx xyyy xyyz xyyw xyzx xyzy xyzz xyzw
        xywx xywy xywz xyww xzxx xzxy xzxz xzxw xzyx xzyy xzyz xzyw xzzx xzzy xzzz xzzw xzwx xzwy xzwz xzww xwxx xwxy
        xwxz xwxw xwyx xwyy xwyz xwyw xwzx xwzy xwzz xwzw xwwx xwwy xwwz xwww yxxx yxxy yxxz yxxw yxyx yxyy yxyz yxyw
        yxzx yxzy yxzz yxzw yxwx yxwy yxwz yxww yyxx yyxy yyxz yyxw yyyx yyyy yyyz yyyw yyzx yyzy yyzz yyzw yywx yywy
        yywz yyww yzxx yzxy yzxz yzxw yzyx yzyy yzyz yzyw yzzx yzzy yzzz yzzw yzwx yzwy yzwz yzww ywxx ywxy ywxz ywxw
        ywyx ywyy ywyz ywyw ywzx ywzy ywzz ywzw ywwx ywwy ywwz ywww zxxx zxxy zxxz zxxw zxyx zxyy zxyz zxyw zxzx zxzy
        zxzz zxzw zxwx zxwy zxwz zxww zyxx zyxy zyxz zyxw zyyx zyyy zyyz zyyw zyzx zyzy zyzz zyzw zywx zywy zywz zyww
        zzxx zzxy zzxz zzxw zzyx zzyy zzyz zzyw zzzx zzzy zzzz zzzw zzwx zzwy zzwz zzww zwxx zwxy zwxz zwxw zwyx zwyy
        zwyz zwyw zwzx zwzy zwzz zwzw zwwx zwwy zwwz zwww wxxx wxxy wxxz wxxw wxyx wxyy wxyz wxyw wxzx wxzy wxzz wxzw
        wxwx wxwy wxwz wxww wyxx wyxy wyxz wyxw wyyx wyyy wyyz wyyw wyzx wyzy wyzz wyzw wywx wywy wywz wyww wzxx wzxy
        wzxz wzxw wzyx wzyy wzyz wzyw wzzx wzzy wzzz wzzw wzwx wzwy wzwz wzww wwxx wwxy wwxz wwxw wwyx wwyy wwyz wwyw
        wwzx wwzy wwzz wwzw wwwx wwwy wwwz wwww
    }
    compare! {
        [1, 2, 3, 4] ([5, 6].into()):
        with_xy with_xz with_xw with_yx with_yz with_yw with_zx with_zy with_zw with_wx with_wy with_wz
    }
    compare! {
        [1, 2, 3, 4] ([5, 6, 7].into()):
        with_xyz with_xyw with_xzy with_xzw with_xwy with_xwz with_yxz with_yxw with_yzx with_yzw with_ywx with_ywz
        with_zxy with_zxw with_zyx with_zyw with_zwx with_zwy with_wxy with_wxz with_wyx with_wyz with_wzx with_wzy
    }
}

same_as_glam! {
    swizzles_of_each_shape, |random| {
        let (p, v, h) = (vec2(random(), random()), vec3(random(), 1.0, random()), vec4(2.0, random(), 3.0, random()));
    }
    [p.yy(), v.zx(), h.wy()], [p.xyx(), v.zzy(), h.wxz()], [p.yxxy(), v.xzyz(), h.wzyx()], v.as_ivec3().zxy(),
    [v.with_zx(p), v.with_xy(p)], [h.with_wy(p), h.with_yx(p), h.with_wxy(v), h.with_zyx(v)],
    { let mut w = v; let r = &mut w; let other = r.with_yz(p); r.x = r.zy().x; [other, w] },
}
