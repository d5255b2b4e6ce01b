//! How old a list's data is, by the data itself. Neither list carries a date of its own, and the day of
//! a download says nothing about a mirror's copy.

use jiff::{Timestamp, civil::Date, tz::Offset};
use memchr::memmem;

const DATE_BYTES: usize = "2026-12-31".len();

/// The last day on which the catalog's comments say that a price was checked.
pub(super) fn of_catalog(json: &str) -> Option<Date> {
    // Without their first letters, "checked" and "verified" match at the start of a sentence too.
    let mentions = ["hecked", "erified"].into_iter();
    let places = mentions.flat_map(|word| memmem::find_iter(json.as_bytes(), word));
    let rest_of_sentence = |place: usize| {
        let comment = json[place..].split('"').next().unwrap_or_default();
        comment.split(". ").next().unwrap_or_default()
    };
    places.flat_map(|place| dates_in(rest_of_sentence(place))).max()
}

/// The last day in the address of any page that the table cites.
pub(super) fn of_sources<'a>(sources: impl Iterator<Item = &'a str>) -> Option<Date> {
    sources.flat_map(dates_in).max()
}

fn dates_in(text: &str) -> impl Iterator<Item = Date> {
    let candidates = text.match_indices("20").filter_map(|(at, _)| text.get(at..at + DATE_BYTES));
    let dates = candidates.filter(|it| it.as_bytes()[4] == b'-').filter_map(|it| it.parse().ok());
    // A day that is still to come is that of an announced change.
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    dates.filter(move |date| *date <= today)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    #[test]
    fn only_the_day_of_a_check_dates_a_catalog() {
        let json = r#"["Verified on 2026-10-14 and 2026-12-06 at a.com. It rises on 2027-01-01.",
            "Not checked", "2026-12-09", "Unverified until 2999-01-01"]"#;
        assert_eq!(super::of_catalog(json), Some(date(2026, 12, 6)));
    }
}
