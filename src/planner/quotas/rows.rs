//! The limits of one QOS or association that several jobs share, one for each name and unit.

use super::limits::{LimitSource, units, units_over_time};
use super::usage::{JOBS, MINUTES, OVER_TIME};
use crate::model::{GroupUsage, LimitValues, Tres};

/// What a quota counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Meter {
    /// What jobs hold while they run.
    #[default]
    Held,
    /// TRES times the minutes that running jobs have left. Slurm shows this much, also of jobs that are hidden.
    RunMinutes { shown: u64 },
    /// All TRES minutes, past and to come. Slurm shows this much as still to come from running jobs.
    Minutes { shown: u64 },
    /// `GrpWall`, against which Slurm counts only the past.
    Wall,
}

pub(super) struct LimitRow<'c> {
    /// Of several limits of one kind and unit only the first counts.
    pub kind: &'static str,
    pub name: &'static str,
    /// The user and the account whose jobs it counts, where it does not count all.
    pub whose: [&'c str; 2],
    pub unit: String,
    /// Less what is used up.
    pub allowed: u64,
    pub meter: Meter,
}

pub(super) fn rows<'c>(source: &LimitSource, user: &'c str, account: &'c str) -> Vec<LimitRow<'c>> {
    let (limits, unknown) = (source.limits, GroupUsage::default());
    let used = limits.used.as_ref().unwrap_or(&unknown);
    let amount =
        |of: &Tres, unit: &str| of.get(&unit.trim_end_matches(OVER_TIME).to_lowercase()).map_or(0, |&it| it);
    let (user_jobs, user) =
        if source.is_association { ("MaxJobs", [user, account]) } else { ("MaxJobsPerUser", [user, ""]) };
    let scopes: [(&LimitValues, _, _); 3] = [
        (&limits.group, ["GrpJobs", "GrpTRES", "GrpTRESRunMins"], ["", ""]),
        (&limits.per_user, [user_jobs, "MaxTRESPerUser", "MaxTRESRunMinsPerUser"], user),
        (
            &limits.per_account,
            ["MaxJobsPerAccount", "MaxTRESPerAccount", "MaxTRESRunMinsPerAccount"],
            ["", account],
        ),
    ];
    let mut rows = Vec::new();
    for (values, [jobs_name, kind, run_name], whose) in scopes {
        let jobs = values.jobs.map(|allowed| (jobs_name, (JOBS, allowed)));
        for (name, (unit, allowed)) in jobs.into_iter().chain(units(&values.tres).map(|each| (kind, each))) {
            rows.push(LimitRow { kind, name, whose, unit: unit.to_owned(), allowed, meter: Meter::Held });
        }
        for (unit, allowed) in units_over_time(&values.run_minutes) {
            let shown = if kind == "GrpTRES" { amount(&used.run_minutes, &unit) } else { 0 };
            rows.push(LimitRow {
                kind,
                name: run_name,
                whose,
                unit,
                allowed,
                meter: Meter::RunMinutes { shown },
            });
        }
    }
    for (unit, limit) in units_over_time(&limits.group_minutes) {
        let allowed = limit.saturating_sub(amount(&used.minutes, &unit));
        let (name, meter) =
            ("what is left of GrpTRESMins", Meter::Minutes { shown: amount(&used.run_minutes, &unit) });
        rows.push(LimitRow { kind: "GrpTRESMins", name, whose: ["", ""], unit, allowed, meter });
    }
    if let Some(wall) = limits.group_wall {
        let (name, allowed) =
            ("what is left of GrpWall", (wall as u64 / 60).saturating_sub(used.wall_minutes));
        rows.push(LimitRow {
            kind: "GrpWall",
            name,
            whose: ["", ""],
            unit: MINUTES.into(),
            allowed,
            meter: Meter::Wall,
        });
    }
    rows
}
