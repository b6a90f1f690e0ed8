//! Writes a lossless file where that takes no more bytes than a lossy one may.

use super::executor::{Executor, Job};
use super::output::Files;
use super::task::Task;
use undula_format::Result;
use undula_format::encode::Blueprint;

/// Tells of each task whether its file fits the budget of its index, and so is written. With `probes`, only those are
/// coded that some strips of the image give hope for.
pub fn try_lossless(
    executor: &Executor,
    tasks: &[(usize, Task)],
    budget: impl Fn(usize) -> u64 + Sync,
    probes: bool,
    files: &Files,
) -> Vec<Result<bool>> {
    let runs = || tasks.chunk_by(|a, b| std::ptr::eq(a.1.blueprint, b.1.blueprint));
    let lossless: Vec<_> = runs().map(|run| run[0].1.blueprint.without_loss()).collect();
    let run_of: Vec<_> = runs().enumerate().flat_map(|(index, run)| run.iter().map(move |_| index)).collect();
    let mut results = vec![Ok(true); tasks.len()];
    if probes {
        let probes: Vec<_> = lossless.iter().map(Blueprint::probe).collect();
        let jobs = tasks.iter().zip(&run_of);
        let jobs = jobs.map(|((_, task), &run)| Job { plan: &probes[run].plan, input: task.feed, measure: false });
        results = executor.encode(&jobs.collect::<Vec<_>>(), |index, coded| {
            Ok(probes[run_of[index]].may_fit(coded.blocks, budget(index)))
        });
    }
    let hopeful: Vec<usize> = (0..tasks.len()).filter(|&index| results[index] == Ok(true)).collect();
    if hopeful.is_empty() {
        return results;
    }
    let jobs = hopeful.iter().map(|&index| Task { blueprint: &lossless[run_of[index]], ..tasks[index].1 }.job());
    let tried = executor.encode(&jobs.collect::<Vec<_>>(), |job, coded| {
        let index = hopeful[job];
        let assembly = lossless[run_of[index]].assemble(coded.blocks, &coded.measures())?;
        let fits = assembly.size() <= budget(index);
        if fits { files.copy(tasks[index].0, &assembly, coded).map(|()| true) } else { Ok(false) }
    });
    hopeful.into_iter().zip(tried).for_each(|(index, result)| results[index] = result);
    results
}
