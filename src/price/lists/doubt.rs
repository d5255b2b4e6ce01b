//! Where the lists themselves give reason to doubt the catalog's price.

use jiff::{SignedDuration, Timestamp, tz::Offset};

use super::{find::Found, genai::Inquiry};
use crate::price::{card::Card, schedule::Schedule};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// How long a seller may take to follow a maker's change of price.
const DAYS_TO_FOLLOW: i32 = 14;

/// How many days from the table's date the catalog is asked about, to see if the table merely has the
/// price of another time.
const DAYS_AROUND: [i32; 7] = [0, 45, -30, -60, -120, -240, -480];

impl Found<'_> {
    /// Widens a card of the catalog's rates to hold each other price that may be the true one.
    pub(super) fn add_doubts(&self, card: &mut Card) {
        let others = [self.tables_other_price(), self.makers_earlier_price()].into_iter().flatten();
        for other in others.chain(self.on_other_routes()) {
            card.widen_to(&other);
        }
    }

    fn tables_other_price(&self) -> Option<Schedule> {
        let (model, inquiry) = self.catalog.as_ref().zip(self.inquiry())?;
        let table = self.table?.standard();
        if self.preferred_list().is_some() || !model.schedule.contradicts(&table) {
            return None;
        }
        // At the call's own time of day, since some prices change with that.
        let time_of_day = Offset::UTC.to_datetime(inquiry.time).time();
        let tables_time =
            Offset::UTC.to_timestamp(self.tables_date().to_datetime(time_of_day)).ok()?;
        let at = |time: Timestamp| Inquiry { time, ..inquiry }.plain_rates(1);
        let at_call = at(inquiry.time);

        // The table has one price, and knows nothing of those that came before it.
        let is_of_an_earlier_price = inquiry.time < tables_time && at(tables_time) != at_call;
        // A seller's own history explains the table. That of the maker it borrows from does not.
        let mut history =
            DAYS_AROUND.into_iter().filter_map(|days| tables_time.checked_add(DAY * days).ok());
        let table_matches_another_date = !model.is_borrowed
            && history.any(|time| at(time) != at_call && at(time) == table.plain_rates());
        (!is_of_an_earlier_price && !table_matches_another_date).then_some(table)
    }

    fn makers_earlier_price(&self) -> Option<Schedule> {
        let inquiry =
            self.inquiry().filter(|_| self.catalog.as_ref().is_some_and(|it| it.is_borrowed))?;
        let earlier =
            Inquiry { time: inquiry.time.checked_sub(DAY * DAYS_TO_FOLLOW).ok()?, ..inquiry };
        (earlier.plain_rates(1) != inquiry.plain_rates(1)).then(|| earlier.schedule())
    }

    /// A router may have given the call to any of several sellers.
    fn on_other_routes(&self) -> impl Iterator<Item = Schedule> {
        let inquiries = self
            .other_routes
            .iter()
            .filter_map(|seller| Some(Inquiry { seller, ..self.inquiry()? }));
        inquiries.filter_map(Inquiry::find).map(|model| model.schedule)
    }
}
