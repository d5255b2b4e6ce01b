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
    cost: Billed,
    usage: Billed,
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
    let has_usage_of = |endpoint: &str| {
        [None, Some(endpoint.to_owned())]
            .into_iter()
            .any(|kind| endpoint != "other" && day.series.contains_key(&Series::Usage(kind)))
    };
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
    let by_model = if by_item { None } else { excess_by_model(day, &ours) };
    for (cell, spent) in ours {
        let is_in_usage = has_usage_of(cell.endpoint) && cell.item != Item::Fees;
        // The default workspace has an id in our records, and none on the older API's bill.
        let is_default =
            |id: &String| projects.contains(DEFAULT_WORKSPACE) && !projects.contains(id.as_str());
        let project =
            cell.project.map(|id| if is_default(&id) { DEFAULT_WORKSPACE.to_owned() } else { id });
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
    if let Some(models) = by_model {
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

/// Many responses do not name their project. Such calls go to the one project that lacks them, and
/// where that cannot be told, all that differ are compared together.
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
            || row.difference_usd.is_some_and(|it| it.abs() > row.slack)
    };
    let rows = projects.iter().map(|(project, sides)| (project.clone(), row(sides)));
    let mut differing: Vec<_> = rows.filter(|(_, row)| differs(row)).collect();
    let lacks_just_these = |row: &Row| {
        row.token_difference().is_some_and(|more| more.beyond(unplaced.spent.tokens).is_zero())
    };
    if let Some(at) = differing.iter().position(|(_, row)| lacks_just_these(row)) {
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
fn excess_by_model(day: &Day, ours: &BTreeMap<Cell, Spent>) -> Option<String> {
    let mut models = BTreeMap::<&Item, (&str, Tokens)>::new();
    for Line { item, model, tokens, .. } in day.series.values().flatten() {
        if let Some((model, tokens)) = model.as_deref().zip(*tokens) {
            models.entry(item).or_insert((model, Tokens::default())).1 += tokens;
        }
    }
    let differing = models.into_iter().filter(|(item, (_, billed))| {
        let mut spent = Tokens::default();
        for (cell, in_cell) in ours {
            if cell.item == **item {
                spent += in_cell.tokens;
            }
        }
        !billed.beyond(spent).is_zero()
    });
    let names: Vec<_> = differing.map(|(_, (name, _))| name).collect();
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
        let is_absent = self.cost.usd.is_none() && subject.item != Item::Fees;
        if self.usage.tokens.is_some() || self.in_usage.calls > 0 {
            billed.tokens = Some(self.usage.tokens.unwrap_or_default());
            billed.requests = self.usage.requests;
            spent.tokens = self.in_usage.tokens;
            spent.calls = self.in_usage.calls;
        } else if is_absent {
            billed.tokens = Some(Tokens::default());
        }
        billed.names.extend(
            self.usage.names.iter().filter(|name| !self.cost.names.contains(name)).cloned(),
        );
        billed.has_free_tokens |= self.usage.has_free_tokens;
        billed.usd = billed.usd.or(has_costs.then_some(Money::ZERO));
        Row::compare(subject, billed, spent)
    }
}
