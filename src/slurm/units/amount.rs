//! Reads sizes, counts and TRES lists.

use nom::Parser;
use nom::character::complete::{alpha0, char, digit1, u64 as whole};
use nom::combinator::{all_consuming, opt};
use nom::sequence::preceded;

use super::text::{MAX_ITEMS, is_absent, is_among, quoted};
use crate::model::Tres;

/// Far above any real amount, and low enough that a few thousand of them add up safely.
const LARGEST: u128 = 1 << 52;

/// A number such as `1.50G`.
struct Scaled<'a> {
    numerator: u128,
    denominator: u128,
    /// The power of the suffix: 1 for K, 2 for M, and so on.
    power: Option<u32>,
    /// The rest of the suffix, such as `iB`.
    unit: &'a str,
}

impl<'a> Scaled<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let mut parts = all_consuming((whole::<_, ()>, opt(preceded(char('.'), digit1)), alpha0));
        let (_, (integer, decimals, suffix)) = parts.parse(text).ok()?;
        let (mut numerator, mut denominator) = (u128::from(integer), 1);
        for digit in decimals.unwrap_or("").bytes().take(9) {
            (numerator, denominator) = (numerator * 10 + u128::from(digit - b'0'), denominator * 10);
        }
        let power = match suffix.chars().next() {
            Some(letter) => Some("KMGTP".find(letter.to_ascii_uppercase())? as u32 + 1),
            None => None,
        };
        let unit = suffix.get(1..).unwrap_or("");
        is_among(unit, &["", "b", "ib"]).then_some(Self { numerator, denominator, power, unit })
    }

    /// The value times `scale`, in `unit`s, rounded up.
    fn times(&self, scale: u128, unit: u128) -> Option<u64> {
        let amount = self.numerator.checked_mul(scale)?.div_ceil(self.denominator * unit);
        (amount <= LARGEST).then_some(amount as u64)
    }
}

/// Reads a size in MiB: `4000`, `4G`, or `1.50G` as Slurm prints it. Every suffix is binary.
pub fn megabytes(text: &str) -> Result<u64, String> {
    Scaled::read(text.trim())
        .and_then(|size| size.times(1024_u128.pow(size.power.unwrap_or(2)), 1 << 20))
        .ok_or_else(|| format!("{} is not a size such as 4000, 4000M or 4G", quoted(text)))
}

/// Reads a count of GRES or licenses, in which `k` and `kib` are 1024 and `kb` is 1000.
pub fn count(text: &str) -> Result<u64, String> {
    let amount = Scaled::read(text.trim()).and_then(|number| {
        let base: u128 = if number.unit.eq_ignore_ascii_case("b") { 1000 } else { 1024 };
        number.times(base.pow(number.power.unwrap_or(0)), 1)
    });
    amount.ok_or_else(|| format!("{} is not a count such as 4 or 16k", quoted(text)))
}

/// Reads `cpu=4,mem=8G,gres/gpu=2`. Of `limit(usage)` it takes the limit, and leaves out `N` and `-1`.
pub fn tres(text: &str) -> Result<Tres, String> {
    let mut amounts = Tres::new();
    for item in text.split(',').map(str::trim).filter(|item| !is_absent(item)) {
        let (name, value) =
            item.split_once('=').ok_or_else(|| format!("{} is not a TRES such as cpu=4", quoted(item)))?;
        let value = value.split_once('(').map_or(value, |(limit, _)| limit);
        if matches!(value, "" | "N" | "-1") {
            continue;
        }
        // The class ignores case, but the name of a GRES or a license keeps it.
        let mut name = name.to_owned();
        let class = name.find('/').unwrap_or(name.len());
        name[..class].make_ascii_lowercase();
        let amount = if name == "mem" || name.starts_with("bb/") { megabytes(value) } else { count(value) }?;
        amounts.insert(name, amount);
    }
    Ok(amounts)
}

/// Reads `solver:4,viewer`, and the older `solver*4`. Repeats add up.
pub fn license_list(text: &str) -> Result<Vec<(String, u64)>, String> {
    let mut licenses: Vec<(String, u64)> = Vec::new();
    for (index, item) in text.split([',', ';']).map(str::trim).filter(|item| !is_absent(item)).enumerate() {
        if index == MAX_ITEMS {
            return Err(format!("a list of licenses has more than {MAX_ITEMS} items"));
        }
        let (name, amount) = item.split_once([':', '*', '=']).unwrap_or((item, "1"));
        let Some(amount) = count(amount).ok().filter(|_| !name.is_empty() && !name.contains(['|', ' ']))
        else {
            return Err(format!("{} is not a license such as solver or solver:4", quoted(item)));
        };
        match licenses.iter_mut().find(|(listed, _)| listed == name) {
            Some((_, total)) => *total += amount,
            None => licenses.push((name.to_owned(), amount)),
        }
    }
    Ok(licenses)
}
