//! Writes a program the size and shape of a rigid-body solver: kernels and helpers over a nested struct of
//! 60 arrays. When it runs, it compiles every kernel and prints the seconds that took.

use std::fmt::Write;

/// The structs that make up the state. Each holds 4 arrays of each of these kinds.
const GROUPS: usize = 5;
const KINDS: [(&str, &str); 3] = [("s", "f32"), ("v", "Vec3"), ("q", "Quat")];

fn state() -> String {
    let arrays = || KINDS.iter().flat_map(|(name, ty)| (0..4).map(move |k| (format!("{name}{k}"), ty)));
    let fields: String = arrays().map(|(name, ty)| format!("{name}: Array<{ty}, 2>, ")).collect();
    let zeros: String = arrays().map(|(name, _)| format!("{name}: Array::zeros(device, [4, 16])?, ")).collect();
    let each = |text: &dyn Fn(usize) -> String| (0..GROUPS).map(text).collect::<String>();
    let structs = each(&|g| format!("#[derive(KernelArgs)] struct Group{g} {{ {fields} }}\n"));
    let groups = each(&|g| format!("g{g}: Group{g}, "));
    let values = each(&|g| format!("g{g}: Group{g} {{ {zeros} }}, "));
    format!(
        "{structs}
        #[derive(KernelArgs)]
        struct State {{ {groups} dt: f32, #[comptime] damped: bool }}

        fn state(device: &Device) -> quadrille::Result<State> {{ Ok(State {{ {values} dt: 0.01, damped: true }}) }}\n"
    )
}

/// Of every four helpers, the first takes only values, and each of the others calls the one before it.
fn helper(n: usize) -> String {
    let a = n % GROUPS;
    let b = (n + 2) % GROUPS;
    let i = n % 4;
    let j = n / 4 % 4;
    let previous = n.saturating_sub(1);
    let call = match n % 4 {
        0 => {
            return format!(
                "#[func]
                fn helper{n}(turn: Quat, arm: Vec3, speed: Vec3, mass: f32) -> (Vec3, f32) {{
                    let world = turn * arm;
                    let along = world.dot(speed) / (world.length_squared() + {n}.5);
                    let slip = speed - world * along;
                    if along < 0.0 {{
                        return (slip * mass, -along);
                    }}
                    (world.cross(slip) * (mass * 0.5), along.min(1.0))
                }}\n"
            );
        }
        1 => format!("helper{previous}(turn, arm, speed, mass)"),
        _ => format!("(turn * arm + speed, helper{previous}(state, link, env) * mass)"),
    };
    format!(
        "#[func]
        fn helper{n}(state: &mut State, link: usize, env: usize) -> f32 {{
            let turn = state.g{a}.q{i}[[link, env]];
            let mass = state.g{b}.s{j}[[link, env]];
            let arm = state.g{a}.v{j}[[link, env]] - state.g{b}.v{i}[[0, env]];
            let mut speed = state.g{b}.v{j}[[link, env]];
            if state.damped {{
                speed *= 1.0 - state.dt * {n}.25;
            }}
            let (force, mut work) = {call};
            for other in 0..link {{
                work += state.g{a}.s{i}[[other, env]] * force.x;
            }}
            state.g{a}.v{i}[[link, env]] += force * state.dt;
            state.g{b}.s{i}[[link, env]] = work.max(0.0);
            work
        }}\n"
    )
}

/// Between them, the kernels call every helper.
fn kernel(n: usize, helpers: usize) -> String {
    let a = n % GROUPS;
    let i = n % 4;
    let first = (2 * n + 1) % helpers;
    let second = (2 * n + 6) % helpers / 4 * 4 + 2;
    format!(
        "#[kernel]
        fn kernel{n}(state: &mut State, gain: f32) {{
            let [links, envs] = state.g{a}.s{i}.shape();
            let mut energy = 0.0;
            for env in 0..envs {{
                for link in 0..links {{
                    let work = helper{first}(state, link, env) * gain;
                    if work > {n}.0 {{
                        energy += helper{second}(state, link, env);
                    }}
                }}
            }}
            for [link, env] in ndrange([links, envs]) {{
                state.g{a}.v{i}[[link, env]] *= 1.0 / (1.0 + energy);
            }}
        }}\n"
    )
}

pub fn program(kernels: usize, helpers: usize) -> String {
    let mut text = "#![allow(dead_code)]\nuse quadrille::prelude::*;\n".to_owned() + &state();
    text.extend((0..helpers).map(helper).chain((0..kernels).map(|n| kernel(n, helpers))));
    let launches: String = (0..kernels).map(|n| format!("kernel{n}(&device, &mut state, 2.0)?;\n")).collect();
    let _ = write!(
        text,
        "fn main() -> quadrille::Result<()> {{
            let device = Device::open(\"cpu\")?;
            let mut state = state(&device)?;
            let start = std::time::Instant::now();
            {launches}
            println!(\"{{}}\", start.elapsed().as_secs_f64());
            Ok(())
        }}"
    );
    text
}
