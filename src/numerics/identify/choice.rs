//! The choice among all that the races tried. Of equally good models it takes the smallest.

use super::candidate::Candidate;
use super::fold::Fold;
use super::judge::Judged;
use super::race::Race;
use super::score::Score;

/// Logs of errors that differ by less than this are as good as each other.
const AS_GOOD: f64 = 0.02;
/// A further member must lower the log of a team's error by this much.
const MEMBER_GAIN: f64 = 0.03;
/// A further linear member must save this share of the error, and there are at most so many.
const LINEAR_GAIN: f64 = 0.05;
const MOST_LINEAR: usize = 4;
/// A real gain in the plain error leaves at most this share of the filtered one.
const FILTERED_SHARE: f64 = 0.97;
/// Picking the best of many saves about this, over the root of the held readings, in the log of the error.
const LUCK: f64 = 1.5;
/// The size of a team that the user did not set.
const MOST_MEMBERS: usize = 3;
/// Members are sought among this many of the best candidates.
const SHORTLIST: usize = 12;

/// Candidates that were judged on one fold, best first.
#[derive(Clone)]
pub(super) struct Team<'a> {
    pub fold: &'a Fold<'a>,
    pub members: Vec<&'a Judged>,
}

impl<'a> Team<'a> {
    fn alone(fold: &'a Fold<'a>, member: &'a Judged) -> Self {
        let members = vec![member];
        Team { fold, members }
    }

    /// The smallest candidate that is as good as the best, and those that improve on it.
    pub fn of_best(fold: &'a Fold<'a>, ranked: &'a [Judged], size: Option<usize>) -> Option<Self> {
        let best = ranked.first()?;
        if best.score.error().is_infinite() {
            return None;
        }
        let sound = ranked
            .iter()
            .filter(|other| best.is_fragile || !other.is_fragile);
        let limit = best.score.log_error() + AS_GOOD * fold.resolution();
        let as_good = sound
            .clone()
            .filter(|other| other.score.log_error() < limit);
        let smallest = as_good.min_by_key(|other| other.candidate.size());
        let shortlist: Vec<&Judged> = sound.take(SHORTLIST.max(size.unwrap_or(0))).collect();
        Some(Team::alone(fold, smallest.unwrap_or(best)).joined(&shortlist, size))
    }

    /// With those of `others` that one after another lower the error of the mean most: up to `size`
    /// members, or without one while each gains enough.
    fn joined(mut self, others: &[&'a Judged], size: Option<usize>) -> Self {
        while self.members.len() < size.unwrap_or(MOST_MEMBERS) {
            let with = |&other: &&'a Judged| {
                let mut larger = self.clone();
                larger.members.push(other);
                (larger.score().log_error(), larger)
            };
            let teams = others.iter().filter(|other| !self.has(other)).map(with);
            let Some((error, best)) = teams.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                break;
            };
            let gains = error < self.score().log_error() - MEMBER_GAIN * self.fold.resolution();
            if !error.is_finite() || size.is_none() && !gains {
                break;
            }
            self = best;
        }
        self
    }

    fn has(&self, judged: &Judged) -> bool {
        self.members
            .iter()
            .any(|&member| std::ptr::eq(member, judged))
    }

    /// The score of the members' mean.
    fn score(&self) -> Score {
        let scores: Vec<&Score> = self.members.iter().map(|member| &member.score).collect();
        Score::of_mean(&scores)
    }
}

/// A team from each fold, with their score over all folds.
#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub teams: Vec<Team<'a>>,
    pub score: Score,
}

impl<'a> Choice<'a> {
    pub fn new(teams: Vec<Team<'a>>) -> Self {
        let scores: Vec<Score> = teams.iter().map(Team::score).collect();
        let score = Score::pooled(&scores);
        Choice { teams, score }
    }

    /// The first fold's best.
    pub fn leader(&self) -> &'a Candidate {
        &self.teams[0].members[0].candidate
    }

    /// The best nonlinear candidates of each fold; `None` if a fold has none.
    pub fn nonlinear(races: &'a [Race], size: Option<usize>) -> Option<Self> {
        let team = |race: &'a Race| Team::of_best(race.fold, &race.nonlinear, size);
        let teams: Option<Vec<Team>> = races.iter().map(team).collect();
        teams.map(Choice::new)
    }

    /// The smallest kind of linear model that no larger one beats, over all folds. Other kinds join
    /// it up to `size`, or without one while each makes their mean really better.
    pub fn linear(races: &'a [Race], size: Option<usize>) -> Option<Self> {
        let kinds = Choice::linear_kinds(races);
        let readings = races[0].fold.record.readings() as f64;
        let price = |choice: &Choice| choice.leader().size() as f64 / readings;
        // Wins do not chain, so a slow kind must itself beat the best quick one.
        let scores = kinds.iter().map(|kind| &kind.score);
        let quick = scores.filter(|score| !score.is_slow());
        let best_quick = quick.min_by(|a, b| a.filtered_error().total_cmp(&b.filtered_error()));
        let may_lead = |kind: &&Choice| {
            !kind.score.is_slow() || best_quick.is_none_or(|quick| kind.score.beats(quick, 0.0))
        };
        let smallest = kinds.iter().filter(may_lead).reduce(|best, larger| {
            let margin = 0.01 + (price(larger) - price(best)).clamp(0.0, 0.5);
            match larger.score.beats(&best.score, margin) {
                true => larger,
                false => best,
            }
        });
        let mut best = smallest?.clone();
        while best.teams[0].members.len() < size.unwrap_or(MOST_LINEAR) {
            let others = kinds
                .iter()
                .filter(|kind| !best.teams[0].has(kind.teams[0].members[0]));
            let joined = others.map(|kind| best.with(kind));
            let joined = joined.filter(|joined| {
                size.is_some() || joined.score.improves_on(&best.score, LINEAR_GAIN)
            });
            let Some(joined) =
                joined.min_by(|a, b| a.score.log_error().total_cmp(&b.score.log_error()))
            else {
                break;
            };
            best = joined;
        }
        Some(best)
    }

    /// Each kind of linear model that ran in all folds, by rising order.
    fn linear_kinds(races: &'a [Race]) -> Vec<Self> {
        let kind = |judged: &Judged| {
            let candidate = &judged.candidate;
            (
                candidate.plant_order(),
                candidate.objective,
                candidate.drifts,
            )
        };
        let in_all_folds = |first: &Judged| {
            let alike = |race: &'a Race| {
                let found = race
                    .linear
                    .iter()
                    .find(|other| kind(other) == kind(first))?;
                Some(Team::alone(race.fold, found))
            };
            let teams: Option<Vec<Team>> = races.iter().map(alike).collect();
            teams.map(Choice::new)
        };
        let mut kinds: Vec<Choice> = races[0].linear.iter().filter_map(in_all_folds).collect();
        kinds.retain(|choice| choice.score.error().is_finite());
        kinds.sort_by(|a, b| {
            a.score
                .filtered_error()
                .total_cmp(&b.score.filtered_error())
        });
        kinds.sort_by_key(|choice| choice.leader().plant_order());
        kinds
    }

    /// The members of both, fold by fold.
    fn with(&self, other: &Choice<'a>) -> Self {
        let mut teams = self.teams.clone();
        for (team, others) in teams.iter_mut().zip(&other.teams) {
            team.members.extend(&others.members);
        }
        Choice::new(teams)
    }

    /// Whether these nonlinear teams are really better than a linear choice.
    pub fn beats_linear(&self, linear: &Choice) -> bool {
        let leader = |team: &Team<'a>| Team::alone(team.fold, team.members[0]);
        let leaders = Choice::new(self.teams.iter().map(leader).collect()).score;
        // The leaders were picked on these rows, so imitating a disturbance there is not enough.
        let plain = leaders.error() / linear.score.error();
        let filtered = leaders.filtered_error() / linear.score.filtered_error();
        let is_far_better = plain < 0.25 || plain < 0.7 && filtered < FILTERED_SHARE;
        let is_real = is_far_better || leaders.beats_when_filtered(&linear.score, 0.02);
        let luck = LUCK / self.teams[0].fold.held_readings().sqrt();
        let is_beyond_luck = leaders.log_error() < linear.score.log_error() - luck;
        is_real && is_beyond_luck && leaders.beats(&linear.score, 0.03)
    }
}
