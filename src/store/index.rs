//! Which pack holds an entry, and where.

use std::collections::HashSet;
use std::path::PathBuf;

use super::pack::{Offsets, Pack};

#[derive(Clone, Copy)]
struct Place {
    prefix: u64,
    pack: u32,
    offset: u32,
}

#[derive(Default)]
pub(super) struct Index {
    pub packs: Vec<Pack>,
    pub seen: HashSet<PathBuf>,
    /// Sorted by prefix; among equals the later pack comes last.
    settled: Vec<Place>,
    /// The same for the latest packs, so that a long run does not sort everything for each.
    recent: Vec<Place>,
}

impl Index {
    pub fn len(&self) -> usize {
        self.settled.len() + self.recent.len()
    }

    pub fn add(&mut self, opened: impl IntoIterator<Item = (Pack, Offsets)>) {
        for (pack, offsets) in opened {
            if self.seen.insert(pack.path.clone()) {
                self.recent
                    .extend(offsets.iter().map(|&[prefix, offset]| Place {
                        prefix,
                        pack: self.packs.len() as u32,
                        // No entry starts so far in, so this one will read as damaged.
                        offset: offset.try_into().unwrap_or(u32::MAX),
                    }));
                self.packs.push(pack);
            }
        }
        if self.settled.is_empty() {
            std::mem::swap(&mut self.settled, &mut self.recent);
            self.settled.sort_by_key(|place| place.prefix);
        } else if self.recent.len() > self.settled.len() / 4 {
            self.settled.reserve_exact(self.recent.len());
            self.settled.append(&mut self.recent);
            self.settled.sort_by_key(|place| place.prefix);
        } else {
            self.recent.sort_by_key(|place| place.prefix);
        }
    }

    /// The pack and the offset of each entry with this prefix, the latest first.
    pub fn places(&self, prefix: u64) -> impl Iterator<Item = (&Pack, u64)> {
        let places = [&self.recent, &self.settled]
            .into_iter()
            .flat_map(move |places| {
                let up_to = places[..end_of(places, prefix)].iter().rev();
                up_to.take_while(move |place| place.prefix == prefix)
            });
        places.map(|place| (&self.packs[place.pack as usize], place.offset.into()))
    }
}

/// The position after the last place with this prefix. Prefixes are uniform, so it is near its
/// share of the list, and a few steps of interpolation come within a place or two.
fn end_of(places: &[Place], prefix: u64) -> usize {
    let count = places.len();
    let share = |span: i128| ((span * count as i128) >> 64) as isize;
    let mut end = share(prefix.into()) as usize;
    for _ in 0..3 {
        let found = places.get(end).map_or(u64::MAX, |place| place.prefix);
        let step = share(i128::from(prefix) - i128::from(found));
        end = end.saturating_add_signed(step).min(count);
    }
    while end > 0 && places[end - 1].prefix > prefix {
        end -= 1;
    }
    while end < count && places[end].prefix <= prefix {
        end += 1;
    }
    end
}
