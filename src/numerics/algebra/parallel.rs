//! Parallel sums whose bits do not depend on the thread count.

/// Maps slices of at most `grain` items and merges the results along a tree that only the
/// number of items shapes.
pub(crate) fn tree_reduce<I: Sync, T: Send>(
    items: &[I],
    grain: usize,
    map: &(impl Fn(&[I]) -> T + Sync),
    merge: &(impl Fn(T, T) -> T + Sync),
) -> T {
    if items.len() <= grain.max(1) {
        return map(items);
    }
    let (left, right) = items.split_at(items.len() / 2);
    let (left, right) = rayon::join(
        || tree_reduce(left, grain, map, merge),
        || tree_reduce(right, grain, map, merge),
    );
    merge(left, right)
}
