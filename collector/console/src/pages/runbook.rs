//! The manual's page on incidents, built in so that a page's link works where there is no internet.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::page::{Drawn, Nothing, Page};
use crate::scene::Scene;

const RUNBOOK: &str = include_str!("../../../../docs/incidents.md");

pub(super) fn page(_: &Scene<'_>, _: Nothing) -> Drawn {
    let mut events: Vec<_> = Parser::new_ext(RUNBOOK, Options::ENABLE_TABLES).collect();
    for position in 0..events.len() {
        let (event, after) = events[position..].split_at_mut(1);
        match &mut event[0] {
            Event::Start(Tag::Heading { id, .. }) => *id = Some(anchor(after).into()),
            // The manual's other pages are not served.
            Event::Start(Tag::Link { dest_url, .. })
                if !dest_url.starts_with('#') && !dest_url.contains("://") =>
            {
                event[0] = Event::InlineHtml("<a>".into());
            }
            _ => {}
        }
    }
    let mut body = String::from("<article class=\"prose\">");
    pulldown_cmark::html::push_html(&mut body, events.into_iter());
    Ok(Page { title: "Runbook".into(), section: "Runbook", changing: false, body: body + "</article>" })
}

/// The anchor that GitHub gives the heading whose content starts `events`, so one link works in both places.
fn anchor(events: &[Event<'_>]) -> String {
    let content = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = content.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.to_lowercase().replace(' ', "-")),
        _ => None,
    });
    text.collect::<String>().replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '-', "")
}
