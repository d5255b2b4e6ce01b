//! Compares one day of one provider, by project and model as far as the bill has them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use super::{
    bill::{DEFAULT_WORKSPACE, Day, Line, Series},
    item::{Item, Tokens},
    money::Money,
    ours::{Cell, Spent},
    row::{Billed, Cause, Row, Subject},
};

type Project = Option<String>;

/// All that is known of one project's use of one item.
#[derive(Default)]
struct Sides {
    /// From the bill's export of costs.
    cost: Billed,
    /// From the bill's export of usage.
    usage: Billed,
    /// From the ledgers.
    spent: Spent,
    /// The part of `spent` that went to kinds of endpoint for which the bill has a usage export.
    in_usage: Spent,
}

pub fn compare(
    (provider, date): (&'static str, Date),
    day: &Day,
    ours: BTreeMap<Cell, Spent>,
) -> Vec<Row> {
    let has_costs = day.series.contains_key(&Series::Cost);

    let lines = || day.series.values().flatten();
    let by_project = lines().all(|line| line.project.is_some());
    let by_item = lines().all(|line| line.item != Item::All);
    // Both sides are compared only as finely as every line of the bill allows.
    let coarse_project = |project: Project| if by_project { project } else { None };
    let coarse_item = |item: &Item| {
        if by_item || matches!(item, Item::Unreadable(_)) { item.clone() } else { Item::All }
    };

    let mut items = BTreeMap::<Item, BTreeMap<Project, Sides>>::new();
    for (series, lines) in &day.series {
        for line in lines {
            let projects = items.entry(coarse_item(&line.item)).or_default();
            let sides = projects.entry(coarse_project(line.project.clone())).or_default();
            if *series == Series::Cost {
                sides.cost += line.into();
            } else {
                sides.usage += line.into();
            }
        }
    }
    let projects: BTreeSet<_> = lines().filter_map(|line| line.project.as_deref()).collect();
    let differing_models = if by_item { None } else { differing_models(day, &ours) };
    for (cell, spent) in ours {
        let is_in_usage = has_usage_of(day, cell.endpoint) && cell.item != Item::Fees;
        // Anthropic's default workspace has an id in our records, and none on the older API's bill. So
        // an id that the bill does not have is taken for the default workspace's.
        let mut project = cell.project;
        if let Some(id) = &project
            && projects.contains(DEFAULT_WORKSPACE)
            && !projects.contains(id.as_str())
        {
            project = Some(DEFAULT_WORKSPACE.to_owned());
        }
        if has_costs || is_in_usage {
            let sides = items
                .entry(coarse_item(&cell.item))
                .or_default()
                .entry(coarse_project(project))
                .or_default();
            if is_in_usage {
                sides.in_usage += spent.clone();
            }
            sides.spent += spent;
        }
    }

    let mut rows = Vec::new();
    for (item, mut by_projects) in items {
        let subject = |project| Subject {
            provider,
            day: date,
            project,
            item: item.clone(),
            response_id: None,
            is_finished: day.is_finished,
        };
        if by_project {
            place_calls_without_project(&mut by_projects, |sides| {
                sides.row(subject(None), has_costs)
            });
        }
        rows.extend(
            by_projects.into_iter().map(|(project, sides)| sides.row(subject(project), has_costs)),
        );
    }
    if let Some(models) = differing_models {
        for row in &mut rows {
            if row.line.is_none()
                && row.token_difference().is_some()
                && row.cause != Cause::Unfinished
            {
                row.detail = Some(match &row.detail {
                    Some(detail) => format!("{detail}; {models}"),
                    None => models.clone(),
                });
            }
        }
    }
    rows.sort_by(|a, b| (&a.project, &a.line, &a.model).cmp(&(&b.project, &b.line, &b.model)));
    rows
}

/// Whether the day has a usage export that covers this kind of endpoint.
fn has_usage_of(day: &Day, endpoint: &str) -> bool {
    if endpoint == "other" {
        return false;
    }
    day.series.contains_key(&Series::Usage(None))
        || day.series.contains_key(&Series::Usage(Some(endpoint.to_owned())))
}

/// Many responses do not name their project. Such calls go to the one project whose bill has more than
/// our records. If there is no single such project, all that differ are merged with those calls in one row.
fn place_calls_without_project(
    projects: &mut BTreeMap<Project, Sides>,
    row: impl Fn(&Sides) -> Row,
) {
    let Some(mut unplaced) = projects.remove(&None) else { return };
    let differs = |row: &Row| {
        // A line of $0 for a project that has none of our calls may be of calls that were given away.
        let may_be_free =
            row.bill_usd == Some(Money::ZERO) && row.bill_tokens.is_none() && row.ledger_calls == 0;
        may_be_free
            || row.token_difference().is_some()
            || row.difference_usd.is_some_and(|difference| difference.abs() > row.slack)
    };
    let mut differing = Vec::new();
    for (project, sides) in projects.iter() {
        let row = row(sides);
        if differs(&row) {
            differing.push((project.clone(), row));
        }
    }
    let lacks_just_the_unplaced_tokens = |row: &Row| {
        row.token_difference().is_some_and(|more| more.beyond(unplaced.spent.tokens).is_zero())
    };
    if let Some(at) = differing.iter().position(|(_, row)| lacks_just_the_unplaced_tokens(row)) {
        differing = vec![differing.swap_remove(at)];
    }
    for (project, _) in &differing {
        if let Some(sides) = projects.remove(project) {
            unplaced.add(sides);
        }
    }
    let project = if let [(only, _)] = &differing[..] { only.clone() } else { None };
    projects.insert(project, unplaced);
}

/// Names the models whose tokens differ, for a day whose usage is by model and whose costs are not.
fn differing_models(day: &Day, ours: &BTreeMap<Cell, Spent>) -> Option<String> {
    let mut models = BTreeMap::<&Item, (&str, Tokens)>::new();
    for Line { item, model, tokens, .. } in day.series.values().flatten() {
        if let Some((model, tokens)) = model.as_deref().zip(*tokens) {
            let (_, billed) = models.entry(item).or_insert((model, Tokens::default()));
            *billed += tokens;
        }
    }
    let mut names = Vec::new();
    for (item, (name, billed)) in models {
        let mut spent = Tokens::default();
        for (cell, in_cell) in ours {
            if cell.item == *item {
                spent += in_cell.tokens;
            }
        }
        if !billed.beyond(spent).is_zero() {
            names.push(name);
        }
    }
    (!names.is_empty()).then(|| format!("in {}", names.join(", ")))
}

impl Sides {
    fn add(&mut self, other: Self) {
        self.cost += other.cost;
        self.usage += other.usage;
        self.spent += other.spent;
        self.in_usage += other.in_usage;
    }

    /// The tokens are those of the usage export, and failing that, the quantities on the costs.
    fn row(&self, subject: Subject, has_costs: bool) -> Row {
        let mut billed = self.cost.clone();
        let mut spent = self.spent.clone();
        let is_missing_from_costs = self.cost.usd.is_none() && subject.item != Item::Fees;
        if self.usage.tokens.is_some() || self.in_usage.calls > 0 {
            billed.tokens = Some(self.usage.tokens.unwrap_or_default());
            billed.requests = self.usage.requests;
            spent.tokens = self.in_usage.tokens;
            spent.calls = self.in_usage.calls;
        } else if is_missing_from_costs {
            billed.tokens = Some(Tokens::default());
        }
        billed.names.extend(
            self.usage.names.iter().filter(|name| !self.cost.names.contains(name)).cloned(),
        );
        billed.has_free_tokens |= self.usage.has_free_tokens;
        // If the day has costs and none for this item, the provider charged nothing for it.
        if has_costs && billed.usd.is_none() {
            billed.usd = Some(Money::ZERO);
        }
        Row::compare(subject, billed, spent)
    }
}
