//! The TRES `billing`, by a partition's `TRESBillingWeights`.

use crate::model::{BillingRule, Tres};

/// What `amounts` are billed. Without weights Slurm bills the CPUs.
pub(super) fn billing(amounts: &Tres, weights: &[(String, f64)], rule: BillingRule) -> u64 {
    if weights.is_empty() {
        return amounts.get("cpu").copied().unwrap_or(0);
    }
    let (mut largest, mut sum) = (0.0_f64, 0.0);
    for (unit, weight) in weights {
        let amount = amounts.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
        let cost = amount.map_or(0.0, |(_, &amount)| amount as f64 * weight);
        let competes = match rule {
            BillingRule::Sum => false,
            BillingRule::Max => !unit.starts_with("license/"),
            BillingRule::MaxPlusGres => !unit.contains('/'),
        };
        if competes { largest = largest.max(cost) } else { sum += cost }
    }
    (largest + sum) as u64
}
