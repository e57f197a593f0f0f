//! Corrects forecasts by the errors of earlier ones.
//!
//! The correction is a quantile regression of the logarithm of the wait. Its coefficients are drawn towards
//! zero, so that a few errors change little.

use super::forecast::Forecast;
use crate::model::{Seconds, Time};

/// This is added to a wait before its logarithm is taken, since an error of a few minutes matters little.
const SHORT_WAIT: f64 = 600.0;
const FEATURES: usize = 7;
/// How strongly the constant and the other coefficients are drawn towards zero.
const RIDGE: [f64; 2] = [3.0, 8.0];
/// With more outcomes than this the constant is drawn ever less, so that it meets its share.
const FEW: f64 = 10.0;
/// The share of jobs that should start by the bound.
pub const COVERAGE: f64 = 0.9;

/// When a job is likely to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Likely {
    /// As many jobs start before this as after.
    pub start: Time,
    /// Nine jobs in ten start by this.
    pub by: Time,
}

/// A forecast for a past job, and how long the job then waited.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub forecast: Forecast,
    pub wait: Seconds,
}

/// What to add to the logarithms of the median wait and of its bound.
pub struct Correction {
    /// The least, the mean and the greatest value of each feature among the outcomes.
    ranges: [[f64; 3]; FEATURES],
    coefficients: [[f64; FEATURES]; 2],
}

fn log(wait: f64) -> f64 {
    (wait.max(0.0) + SHORT_WAIT).ln()
}

/// The logarithms of the median wait and of its bound, and the features.
fn describe(forecast: &Forecast) -> ([f64; 2], [f64; FEATURES]) {
    let [low, median, high] = forecast.starts.map(|start| log((start - forecast.eligible) as f64));
    let (limit, cpus) = (log(forecast.traits.limit as f64), (forecast.traits.cpus.max(1) as f64).ln());
    let recent = log(forecast.recent_wait) - median;
    ([median, high], [1.0, median, high - median, median - low, recent, limit / 2.0, cpus / 2.0])
}

impl Correction {
    pub fn from(outcomes: &[Outcome]) -> Self {
        let described: Vec<_> = outcomes.iter().map(|outcome| describe(&outcome.forecast)).collect();
        let ranges = std::array::from_fn(|at| {
            let values = described.iter().map(|(_, features)| features[at]);
            let mean = values.clone().sum::<f64>() / described.len().max(1) as f64;
            [values.clone().fold(mean, f64::min), mean, values.fold(mean, f64::max)]
        });
        let mut correction = Self { ranges, coefficients: [[0.0; FEATURES]; 2] };
        let rows: Vec<_> = described.iter().map(|(_, features)| correction.centred(features)).collect();
        for (which, share) in [0.5, COVERAGE].into_iter().enumerate() {
            let errors =
                outcomes.iter().zip(&described).map(|(it, (own, _))| log(it.wait as f64) - own[which]);
            correction.coefficients[which] = fit(&rows, errors.collect(), share);
        }
        correction
    }

    /// A job unlike all past ones is corrected as the most similar were.
    fn centred(&self, features: &[f64; FEATURES]) -> [f64; FEATURES] {
        std::array::from_fn(|at| {
            let [least, mean, greatest] = self.ranges[at];
            if at == 0 { 1.0 } else { features[at].clamp(least, greatest) - mean }
        })
    }

    /// Only the wait after the job has become eligible is corrected.
    pub fn apply(&self, forecast: &Forecast) -> Likely {
        let (logs, features) = describe(forecast);
        let row = self.centred(&features);
        // What was learnt from shorter waits lengthens only so much of this one.
        let known_part = (self.ranges[1][2] - logs[0]).exp().min(1.0);
        let [start, by] = [0, 1].map(|which| {
            let factor = dot(&row, &self.coefficients[which]).exp();
            let factor = factor.min(1.0 + (factor - 1.0) * known_part);
            forecast.eligible + (logs[which].exp() * factor - SHORT_WAIT).max(0.0).round() as Seconds
        });
        Likely { start, by: by.max(start) }
    }
}

/// The loss of an estimate of the quantile `share` that is too low by `error`.
pub fn pinball(error: f64, share: f64) -> f64 {
    (share * error).max((share - 1.0) * error)
}

/// The features count as far as they gain more over a constant than chance alone would.
fn fit(rows: &[[f64; FEATURES]], errors: Vec<f64>, share: f64) -> [f64; FEATURES] {
    let (_, plain_loss) = regress(rows, errors.clone(), share, 1);
    let (full, loss) = regress(rows, errors.clone(), share, FEATURES);
    let by_chance = FEATURES as f64 * loss / rows.len().max(1) as f64 / (8.0 * share * (1.0 - share));
    let weight = if plain_loss - loss > by_chance { 1.0 - by_chance / (plain_loss - loss) } else { 0.0 };
    let mut blend: [f64; FEATURES] = std::array::from_fn(|at| weight * full[at]);
    // Each fitted coefficient covers more of its own outcomes than it will of new ones. The constant makes
    // up for that.
    let spent = weight * (FEATURES - 1) as f64 / rows.len().max(1) as f64;
    let share = share + ((share - 0.5) * spent).min((1.0 - share) / 2.0);
    blend[0] = 0.0;
    let left = rows.iter().zip(errors).map(|(row, error)| error - dot(row, &blend));
    blend[0] = regress(rows, left.collect(), share, 1).0[0];
    blend
}

fn dot(row: &[f64; FEATURES], coefficients: &[f64; FEATURES]) -> f64 {
    row.iter().zip(coefficients).map(|(value, by)| value * by).sum()
}

/// Minimises the pinball loss plus a ridge penalty over the first `used` features, by iteratively reweighted
/// least squares. Returns the coefficients and the loss.
fn regress(
    rows: &[[f64; FEATURES]],
    mut residuals: Vec<f64>,
    share: f64,
    used: usize,
) -> ([f64; FEATURES], f64) {
    const ROUNDS: usize = 60;
    const SMOOTHING: f64 = 0.02;
    let mut coefficients = [0.0; FEATURES];
    for _ in 0..ROUNDS {
        let weights: Vec<f64> =
            residuals.iter().map(|residual| 0.5 / residual.abs().max(SMOOTHING)).collect();
        for (at, coefficient) in coefficients.iter_mut().enumerate().take(used) {
            let ridge = if at == 0 { RIDGE[0] * (FEW / rows.len() as f64).min(1.0) } else { RIDGE[1] };
            let (mut slope, mut curvature) = (-ridge * *coefficient, ridge);
            for ((row, residual), weight) in rows.iter().zip(&residuals).zip(&weights) {
                slope += row[at] * (weight * residual + share - 0.5);
                curvature += row[at] * row[at] * weight;
            }
            *coefficient += slope / curvature;
            residuals
                .iter_mut()
                .zip(rows)
                .for_each(|(residual, row)| *residual -= row[at] * slope / curvature);
        }
    }
    (coefficients, residuals.iter().map(|&residual| pinball(residual, share)).sum())
}
