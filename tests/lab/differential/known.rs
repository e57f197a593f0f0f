//! The differences from Slurm that hetplan.conf(5) lists.

use super::site::Site;
use super::trial::Case;

pub fn difference(_site: &Site, _case: &Case) -> Option<&'static str> {
    None
}
