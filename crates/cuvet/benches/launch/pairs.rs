//! Comparing two measurements in alternating pairs, so that drift falls on both alike.

/// Prints both means, and the difference with its confidence interval.
///
/// The tenth of the pairs with the most extreme differences, half on each side, is left out: those are batches
/// that the scheduler interrupted.
pub(crate) fn compare(
    name: &str,
    unit: &str,
    pairs: usize,
    mut ours: impl FnMut() -> f64,
    mut theirs: impl FnMut() -> f64,
) {
    let mut pair = |index: usize| match index % 2 {
        0 => (ours(), theirs()),
        _ => {
            let theirs = theirs();
            (ours(), theirs)
        }
    };
    let warm_up = pairs / 10;
    let mut samples: Vec<(f64, f64)> = (0..warm_up + pairs).map(&mut pair).collect();
    samples.drain(..warm_up);
    samples.sort_by(|a, b| (a.0 - a.1).total_cmp(&(b.0 - b.1)));
    let kept = &samples[pairs / 20..pairs - pairs / 20];
    let mean = |value: &dyn Fn(&(f64, f64)) -> f64| kept.iter().map(value).sum::<f64>() / kept.len() as f64;
    let (ours, theirs) = (mean(&|pair| pair.0), mean(&|pair| pair.1));
    let difference = ours - theirs;

    // The standard error of a trimmed mean comes from the sample with its tails clamped, not cut.
    let [low, high] = [kept[0], kept[kept.len() - 1]].map(|pair| pair.0 - pair.1);
    let squares: f64 =
        samples.iter().map(|pair| ((pair.0 - pair.1).clamp(low, high) - difference).powi(2)).sum();
    let margin = 1.96 * (squares / (kept.len() * (kept.len() - 1)) as f64).sqrt();
    println!(
        "{name}: {ours:.1} against {theirs:.1} {unit}, {difference:+.1} ± {margin:.1} {unit} ({:+.2}% ± {:.2}%)",
        100.0 * difference / theirs,
        100.0 * margin / theirs
    );
}
