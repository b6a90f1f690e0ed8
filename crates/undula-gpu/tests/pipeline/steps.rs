//! Decoding in two steps.

use crate::random_requests;
use crate::support::{Case, GPU, download, fixtures, items};
use undula_cpu::{CoefficientJob, SimdLevel};
use undula_format::ErrorKind;
use undula_gpu::{Synthesis, Values};

fn on_cpu(case: &Case) -> Vec<i32> {
    let plan = case.plan().unwrap();
    let mut values = vec![0; plan.band_starts().pop().unwrap()];
    let mut jobs = [CoefficientJob { plan: &plan, out: &mut values, result: Ok(()) }];
    undula_cpu::decode_coefficients(SimdLevel::best(), 1, &mut jobs);
    jobs[0].result.clone().unwrap();
    values
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn two_steps_give_the_coefficients_and_the_pixels_of_the_cpu() {
    let mut cases = random_requests(&fixtures(), 2);
    cases.retain(|case| case.plan().is_ok());
    let first: Vec<_> = GPU.decode_coefficients(&items(&cases), 3).into_iter().map(Result::unwrap).collect();
    let expected: Vec<_> = cases.iter().map(on_cpu).collect();
    let synthesis = |index: usize| {
        assert!(
            download(&first[index].values) == bytemuck::cast_slice::<_, u8>(&expected[index]),
            "{}",
            cases[index].name
        );
        let values = if index % 5 < 2 { Values::Host(&expected[index]) } else { Values::Device(&first[index].values) };
        Synthesis { outline: &first[index].outline, layout: &cases[index].layout, values }
    };
    let second = GPU.synthesize(&(0..cases.len()).map(synthesis).collect::<Vec<_>>(), 3);
    cases.iter().zip(second).for_each(|(case, result)| case.check(result.map(|pixels| download(&pixels))));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn edited_values_keep_their_range_and_wrong_ones_fail_alone() {
    let cases = fixtures();
    let named = |name: &str| cases.iter().find(|case| case.name == name).unwrap();
    let (case, other) = (named("checks.jhc"), named("rgb.jhc"));
    let outline = case.plan().unwrap().outline();
    // In 16 bits, these would be zeros.
    let values = vec![1 << 20; on_cpu(case).len()];
    let good = Synthesis { outline: &outline, layout: &case.layout, values: Values::Host(&values) };
    let short = Synthesis { values: Values::Host(&values[1..]), ..good };
    let results = GPU.synthesize(&[short, Synthesis { layout: &other.layout, ..good }, good], 1);
    let kinds: Vec<_> = results.iter().map(|result| result.as_ref().err().map(|error| error.kind())).collect();
    assert_eq!(kinds, [Some(ErrorKind::Request), Some(ErrorKind::Request), None]);

    let mut expected = vec![0; case.layout.bytes()];
    let mut jobs = [undula_cpu::Job { plan: &outline, layout: &case.layout, out: &mut expected, result: Ok(()) }];
    let padded = [values.clone(), vec![0; undula_cpu::COEFFICIENT_SLACK]].concat();
    undula_cpu::synthesize(SimdLevel::best(), 1, &mut jobs, &[&padded]);
    assert_eq!(download(results[2].as_ref().unwrap()), expected);
}
