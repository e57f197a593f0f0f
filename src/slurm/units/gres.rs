//! Reads lists of generic resources (GRES).

use super::amount::count;
use super::text::{MAX_ITEMS, is_absent, quoted};
use crate::model::{Gres, MAX_SOCKETS, MAX_TIED_GPUS};

/// Reads a node's `gpu:a100:4(S:0-1)`, an allocation's `gpu:2(IDX:0,3)` or `gpu(IDX:0-1)`, and a
/// request's `gres/gpu:2`, `gres:gpu:2` or `gres/gpu=2`. Repeats add up and zeros are left out,
/// as are the `cpu=` and `license/` items of `TresPerTask`.
pub fn gres_list(text: &str) -> Result<Vec<Gres>, String> {
    let (mut all, unconsumed) = node_gres(text)?;
    all.extend(unconsumed);
    Ok(all)
}

/// As `gres_list`, for what a job asks for: of two entries for one name and type, the last counts.
pub fn requested_gres(text: &str) -> Result<Vec<Gres>, String> {
    let mut list = gres_list(text)?;
    if text.contains(',') {
        let mut later = Vec::new();
        for (gres, _) in text.rsplit(',').filter_map(|each| item(each.trim())) {
            if let Some(same) =
                list.iter().position(|other| other.name == gres.name && other.kind == gres.kind)
                && !later.contains(&same)
            {
                list[same].count = gres.count;
                later.push(same);
            }
        }
        list.retain(|gres| gres.count > 0);
    }
    Ok(list)
}

/// As `gres_list`, with those marked `no_consume` in a second list.
pub fn node_gres(text: &str) -> Result<(Vec<Gres>, Vec<Gres>), String> {
    let (mut consumed, mut unconsumed) = (Vec::<Gres>::new(), Vec::new());
    for (index, text) in items(text).enumerate() {
        if index == MAX_ITEMS {
            return Err(format!("a GRES list has more than {MAX_ITEMS} items"));
        }
        if ["cpu=", "cpu:", "license/", "license:"].iter().any(|other| text.starts_with(other)) {
            continue;
        }
        let (gres, no_consume) = item(text)
            .ok_or_else(|| format!("{} is not a GRES such as gpu:2 or gpu:a100:2", quoted(text)))?;
        let list = if no_consume { &mut unconsumed } else { &mut consumed };
        match list.iter_mut().find(|other| other.name == gres.name && other.kind == gres.kind) {
            Some(same) => same.count += gres.count,
            None if gres.count > 0 => list.push(gres),
            None => {}
        }
    }
    Ok((consumed, unconsumed))
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let items = text.split(move |next| {
        inside = (inside || next == '(') && next != ')';
        next == ',' && !inside
    });
    items.map(str::trim).filter(|item| !is_absent(item))
}

/// The numbers in a list such as `0,2-3`.
pub fn ids(list: &str) -> Option<impl Iterator<Item = u16>> {
    let ranges = list.split(',').filter(|range| !range.is_empty()).map(|range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        Some(low.parse::<u16>().ok()?..=high.parse().ok()?)
    });
    let count = ranges.clone().try_fold(0, |count, range| Some(count + range?.len()))?;
    (count <= usize::from(u16::MAX)).then(|| ranges.flatten().flatten())
}

/// Each item that counts GPUs: their number, and the list after `label` in its brackets.
fn gpu_lists<'a>(text: &'a str, label: &'a str) -> impl Iterator<Item = (u64, Option<&'a str>)> {
    items(text).filter_map(move |text| {
        let (gres, no_consume) = item(text)?;
        let list = text.strip_suffix(')').and_then(|open| open.rsplit_once('(')?.1.strip_prefix(label));
        (gres.name == "gpu" && gres.count > 0 && !no_consume).then_some((gres.count, list))
    })
}

/// The socket of each GPU in a node's `gpu:a100:4(S:0-1)`, if all are tied to some.
/// Slurm does not show which GPU is on which, so they are taken to fill the sockets evenly and in order.
pub fn gpu_sockets(text: &str) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    for (count, list) in gpu_lists(text, "S:") {
        let sockets: Vec<u16> = ids(list?)?.collect();
        let count = usize::try_from(count).ok().filter(|&count| count <= MAX_TIED_GPUS - all.len())?;
        for at in 0..count {
            let socket = *sockets.get(at * sockets.len() / count)?;
            all.push(u8::try_from(socket).ok().filter(|&socket| usize::from(socket) < MAX_SOCKETS)?);
        }
    }
    Some(all)
}

/// A bit for each GPU in an allocation's `gpu:2(IDX:0,3)`, if it names them all.
pub fn gpu_indices(text: &str) -> Option<u64> {
    gpu_lists(text, "IDX:").try_fold(0, |mask, (_, list)| {
        ids(list?)?.try_fold(mask, |mask, index| Some(mask | 1_u64.checked_shl(index.into())?))
    })
}

fn item(text: &str) -> Option<(Gres, bool)> {
    let text = ["gres/", "gres:"].iter().find_map(|class| text.strip_prefix(class)).unwrap_or(text);
    let (text, suffix) = match text.strip_suffix(')') {
        Some(open) => open.rsplit_once('(')?,
        None => (text, ""),
    };
    let (text, mut amount) = match text.split_once('=') {
        Some((text, amount)) => (text, Some(count(amount).ok()?)),
        None => (text, None),
    };
    let mut fields = text.split(':').peekable();
    let name = fields.next().filter(|name| is_name(name))?;
    let (mut kind, mut no_consume) = (None, false);
    while let Some(field) = fields.next() {
        // Only the last field can be the count: a type may be called 1080.
        let is_last = amount.is_none() && fields.peek().is_none();
        match is_last.then(|| count(field).ok()).flatten() {
            Some(number) => amount = Some(number),
            None if field.eq_ignore_ascii_case("no_consume") => no_consume = true,
            None if is_absent(field) => {}
            None if kind.is_none() && is_name(field) && !is_signed_or_huge(field) => kind = Some(field),
            None if kind.is_none() && !is_last && is_name(field) => kind = Some(field),
            None => return None,
        }
    }
    let count = amount.or_else(|| devices(suffix)).unwrap_or(1);
    Some((Gres { name: name.to_owned(), kind: kind.map(str::to_owned), count }, no_consume))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|next: char| next.is_whitespace() || "()".contains(next))
}

/// A number that `count` refused is a bad count, not a type.
fn is_signed_or_huge(field: &str) -> bool {
    field.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads the count that older releases give only as `IDX:0,2-3` or `CNT:3`.
fn devices(suffix: &str) -> Option<u64> {
    match suffix.split_once(':')? {
        ("CNT", amount) => count(amount).ok(),
        ("IDX", indices) if is_absent(indices) => Some(0),
        ("IDX", indices) => Some(ids(indices)?.count() as u64),
        _ => None,
    }
}
