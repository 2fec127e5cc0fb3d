//! The examples on Vulkan. `scripts/test-vulkan` runs these.

use crate::common::{example, tiled_hessian};
use crate::physics::SMALL;

/// The examples that compute with `f64`: by themselves, in a mesh's queries, or in the gradient of a scalar argument.
const WITH_DOUBLES: [&str; 5] = ["rigid_solver", "implicit_fem", "mpm", "granular", "cloth"];

#[test]
#[ignore = "needs lavapipe"]
fn the_main_job_fits_in_32_kib() {
    let (code, text) = tiled_hessian("--device vulkan,features=basic,shared=32K --envs 4", &[]);
    assert!(code == Some(0) && text.contains("111") && text.contains("residual"), "{text}");
    let (code, text) = tiled_hessian("--device vulkan,shared=32K --envs 4 --method tiled", &[]);
    assert!(code != Some(0) && text.contains("needs 49728 bytes") && text.contains("allows 32768"), "{text}");
}

/// A pack's run computes on the CPU, so it is a quick way to the modules for any profile.
#[test]
#[ignore = "dumps modules for other tests"]
fn every_example_compiles_for_a_profile() {
    let [profile, dumps] = ["EXAMPLE_PROFILE", "EXAMPLE_DUMPS"].map(|name| std::env::var(name).expect(name));
    let folder = tempfile::tempdir().unwrap();
    let pack = folder.path().join("kernels.qpack");
    let variables =
        [("QUADRILLE_PACK", pack.to_str().unwrap()), ("QUADRILLE_PACK_FOR", &profile), ("QUADRILLE_DUMP", &dumps)];
    let (code, text) = tiled_hessian("--envs 1 --constraints 2", &variables);
    assert_eq!(code, Some(0), "{text}");
    for (name, flags, _) in SMALL {
        let (code, text) = example(name, &format!("--out {} {flags}", folder.path().display()), &variables);
        let is_refused = profile.ends_with("basic") && WITH_DOUBLES.contains(&name);
        assert_eq!(text.contains("`f64`, which the device lacks"), is_refused, "{text}");
        assert_eq!(code, Some(is_refused.into()), "{text}");
    }
}
