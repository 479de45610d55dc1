//! The profile format.

use super::*;
use crate::gnmi::Dialect;

#[test]
fn every_built_in_profile_describes_itself_and_makes_few_calls() {
    let names: Vec<_> = PROFILES.gnmi.iter().map(|profile| &*profile.name).collect();
    assert_eq!(names, ["arista-eos", "cisco-nxos", "cumulus", "junos", "openconfig", "sonic", "srlinux"]);
    for profile in PROFILES.gnmi.iter() {
        let about = &profile.about;
        assert!(
            [&about.title, &about.remarks, &about.setup].iter().all(|text| !text.is_empty()),
            "{}",
            profile.name
        );
        assert!(about.basis.is_some() && !about.enable.is_empty(), "{}", profile.name);
        assert!(profile.dialect.groups().len() <= 6, "{} makes too many calls", profile.name);
    }
}

#[test]
fn a_mistake_in_a_profile_names_its_path_and_cause() {
    for (lines, complaint) in [
        ("map.'/a'.b = 'rx_bytes'", "[map] /a/b: its path needs {port}"),
        ("map.'/a[n={prot}]'.b = 'rx_bytes'", "unknown placeholder \"prot\"; did you mean \"port\"?"),
        ("map.'/a[n={port}'.b = 'rx_bytes'", "a [ is never closed"),
        ("map.'/{port}/{index}'.b = 'rx_bytes'", "no index: rx_bytes has none"),
        ("map.'/{port}/{module}'.b = 'rx_bytes'", "two placeholders name the port"),
        ("map.'/{port}'.b = 'rx_bytes'\nmap.'/{alias}'.c = 'tx_bytes'", "write them alike"),
        ("map.'/{port}'.'b/c' = 'rx_bytes'\nmap.'/{port}/b'.c = 'tx_bytes'", "mapped twice"),
        ("map.'/{port}'.b = { to = 'rx_bytes', rnak = 1 }", "unknown field `rnak`"),
        ("join.'/a' = 'lanes'", "[join] /a: its path needs {port}"),
        ("subscribe.'/a[n={port}]' = 'fast'", "leave the key out"),
        ("subscribe.'/b' = 'often'", "use one of: fast, change, slow, start"),
        ("detect.paths = ['/b']", "[detect] /b: it is not in [subscribe]"),
    ] {
        let error = toml::from_str::<Dialect>(&format!("subscribe.'/a' = 'fast'\n{lines}")).unwrap_err();
        assert!(error.message().contains(complaint), "{lines}: {error}");
    }
}
