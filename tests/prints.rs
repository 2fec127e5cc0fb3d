//! What kernels print, on each device. A test runs itself again as a child, to read its output.

#[path = "common/child.rs"]
#[expect(dead_code, reason = "the two outputs are kept apart here")]
mod child;
#[path = "common/devices.rs"]
mod devices;

use quadrille::Result;
use quadrille::prelude::*;

/// Runs `case` on each device, and gives `verify` what it wrote to standard output and error.
fn printed(specs: &[String], case: impl Fn(Device) -> Result<()>, verify: impl Fn(&str, &str)) {
    if let Some(spec) = child::part() {
        print!("<<<");
        case(Device::open(&spec).unwrap()).unwrap();
        return print!(">>>");
    }
    for spec in specs {
        println!("on {spec}");
        let output = child::command(spec).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{err}");
        verify(out.split_once("<<<").unwrap().1.split_once(">>>").unwrap().0, &err);
    }
}

#[func]
fn describe<T: Number>(x: &T, digits: usize) {
    println!("{x:8.digits$}|{0:?}|{:<5}|", if *x > T::ZERO { "plus" } else { "minus" });
}

#[kernel]
fn forms(x: &Array<f32>, pair: (i8, [u64; 2]), #[comptime] verbose: bool) {
    print!("{} and ", x.len());
    println!("{pair:?} {:#x} {{}} {:?}", pair.1[1], &x[0]);
    println!();
    if verbose {
        println!("verbose");
    }
    describe(&x[1], x.len());
    describe(&pair.0, 0);
    eprint!("{:?} ", x.shape());
    eprintln!("{}", [pair.0; 100].len());
    println!("{:?}", [pair.0; 70]);
    let (a, b) = dbg!(x[0] * 2.0, pair.0); // dbg
    println!("{}", dbg!(a) + b as f32);
}

#[test]
fn prints_read_as_they_do_in_rust() {
    let case = |device| forms(&device, &Array::from_slice(&device, [2], &[1.5, 0.125])?, (-4, [1, u64::MAX]), false);
    printed(&devices::SPECS, case, |out, err| {
        let first = "2 and (-4, [1, 18446744073709551615]) 0xffffffffffffffff {} 1.5\n\n";
        assert_eq!(out, format!("{first}    0.12|\"plus\"|plus |\n      -4|\"minus\"|minus|\n{:?}\n-1\n", [-4; 70]));
        let line = 1 + include_str!("prints.rs").lines().position(|line| line.ends_with("// dbg")).unwrap();
        let (first, second) = (format!("[{}:{line}:18]", file!()), format!("[{}:{}:20]", file!(), line + 1));
        assert_eq!(err, format!("[2] 100\n{first} x[0] * 2.0 = 3.0\n{first} pair.0 = -4\n{second} a = 3.0\n"));
    });
}

#[kernel]
fn steps(launch: usize, n: usize) {
    println!("{launch} 0 start");
    for i in 0..n {
        for step in 0..i % 3 {
            println!("{launch} 1 {i} {step}");
        }
    }
    #[block_dim(16)]
    for i in 0..n {
        println!("{launch} 2 {i} 0");
        block::sync();
        println!("{launch} 3 same");
        println!("{launch} 2 {i} 1");
    }
}

#[test]
fn lines_are_whole_and_in_program_order() {
    const N: usize = 70;
    let case = |device: Device| {
        steps(&device, 0, N)?;
        std::thread::scope(|scope| scope.spawn(|| steps(&device, 1, N)).join().unwrap())?;
        device.sync().map(|()| println!("2 0 synced"))?;
        steps(&device, 3, N)?;
        Array::<u8>::zeros(&device, [0])?.to_vec().map(|_| println!("4 0 read"))
    };
    printed(&devices::SPECS, case, |out, _| {
        let mut lines: Vec<&str> = out.lines().collect();
        assert!(lines.is_sorted_by_key(|line| line[..3].replace(" 3", " 2")), "{out}");
        // The sort is stable, so each iteration's lines stay in the order in which they came.
        lines.sort_by_key(|line| (&line[..3], line.split(' ').nth(2).and_then(|i| i.parse::<usize>().ok())));
        let launch = |launch| {
            let looped = (0..N).flat_map(move |i| (0..i % 3).map(move |step| format!("{launch} 1 {i} {step}")));
            let blocked = (0..N).flat_map(move |i| (0..2).map(move |step| format!("{launch} 2 {i} {step}")));
            let same = (0..N).map(move |_| format!("{launch} 3 same"));
            [format!("{launch} 0 start")].into_iter().chain(looped).chain(blocked).chain(same)
        };
        let expected = launch(0).chain(launch(1)).chain(["2 0 synced".into()]).chain(launch(3));
        assert_eq!(lines, expected.chain(["4 0 read".into()]).collect::<Vec<_>>());
    });
}

/// Each division could be checked earlier than it stands, were it not for the print.
#[kernel]
fn last_words(x: &mut Array<u32>, by: [u32; 3], rounds: u32) {
    println!("serial");
    x[0] = 1 / by[0];
    for i in 0..x.len() {
        for round in 0..rounds {
            println!("round {round}");
            x[i] = 1 / by[1];
        }
    }
    #[block_dim(2)]
    for i in 0..x.len() {
        block::sync();
        println!("block");
        x[i] = 1 / by[2];
    }
    println!("end");
}

#[test]
fn what_is_printed_before_a_fault_appears() {
    let case = |device: Device| {
        for by in [[0, 1, 1], [1, 0, 1], [1, 1, 0], [1, 1, 1]] {
            let outcome = last_words(&device, &mut Array::zeros(&device, [1])?, by, 2).and_then(|()| device.sync());
            print!("{} ", outcome.is_ok());
        }
        Ok(())
    };
    printed(&devices::SPECS, case, |out, _| {
        let all = "serial round 0 round 1 block";
        assert_eq!(out.replace('\n', " "), format!("serial false serial round 0 false {all} false {all} end true "));
    });
}

#[kernel]
fn flood(n: usize, after: &mut Array<usize>) {
    for i in 0..n {
        println!("{:?}", [i as u8 % 10; 254]);
    }
    after[0] = n;
}

#[test]
fn a_full_buffer_says_how_many_lines_it_dropped() {
    // An entry is 255 words, and the buffer has 2 fewer than 2^20.
    const FITTING: usize = ((1 << 20) - 2) / 255;
    let case = |device: Device| {
        let mut after = Array::zeros(&device, [1])?;
        for n in [FITTING + 25, 1] {
            flood(&device, n, &mut after)?;
            assert_eq!(after.to_vec()?, [n]);
        }
        Ok(())
    };
    // `check` shares this code with the CPU, and would take seconds.
    let specs: Vec<String> =
        devices::SPECS.iter().filter(|spec| !spec.contains(',') && *spec != "check").cloned().collect();
    printed(&specs, case, |out, err| {
        let whole: Vec<String> = (0..10).map(|digit| format!("{:?}", [digit; 254])).collect();
        assert!(out.lines().all(|line| whole.iter().any(|whole| whole == line)));
        assert_eq!(out.lines().count(), FITTING + 1);
        assert_eq!(err, "quadrille: 25 lines were dropped, as kernels filled the 8 MiB buffer of prints\n");
    });
}

#[test]
fn a_print_adds_no_shared_memory_and_no_atomics_to_report() -> Result<()> {
    for target in ["sm_86", "gfx942", "gfx1100"] {
        let plan = Plan::new(target)?;
        steps(&plan, 0, 0)?;
        assert_eq!(plan.loops().iter().map(|each| each.shared_bytes + each.atomics).collect::<Vec<_>>(), [0, 0]);
    }
    Ok(())
}
