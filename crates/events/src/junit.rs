//! The report as JUnit XML, which CI systems show.

use std::collections::BTreeSet;
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::{Ending, Report, escape};

/// A name, and the text of each thing that went wrong. Its first line is the summary.
type Case = (String, Vec<String>);

fn cases(report: &Report) -> Vec<Case> {
    let mut cases = Vec::new();
    let confined = report.modules.iter().filter(|module| module.confined);
    let blamed = report.violations.iter().map(|violation| &violation.module);
    for name in BTreeSet::from_iter(confined.map(|module| &module.name).chain(blamed)) {
        let violations = report.violations.iter().filter(|v| v.module == *name);
        let texts = violations.map(ToString::to_string).collect();
        cases.push((format!("{name} has no violation"), texts));
    }
    let lines = |texts: &[String]| texts.iter().map(|text| escape(text)).collect::<Vec<_>>();
    let mut kernel = lines(&report.kernel_warnings);
    if report.ending != Ending::Finished {
        kernel.push(format!("the guest {}", report.ending));
    }
    let lost = (report.lost_events > 0).then(|| format!("{} were lost", report.lost_events));
    cases.extend([
        ("modules load and bind".into(), lines(&report.failures)),
        ("the kernel stays healthy".into(), kernel),
        ("every record is kept".into(), lost.into_iter().collect()),
    ]);
    if let Some(status) = report.command_status {
        let failure = (status != 0).then(|| format!("it exited with status {status}"));
        cases.push(("the command succeeds".into(), failure.into_iter().collect()));
    }
    cases
}

fn write_case(writer: &mut Writer<Vec<u8>>, (name, faults): &Case) -> io::Result<()> {
    let case = (writer.create_element("testcase"))
        .with_attributes([("classname", "ringfence"), ("name", &escape(name))]);
    let Some(summary) = faults.first().and_then(|text| text.lines().next()) else {
        return case.write_empty().map(drop);
    };
    case.write_inner_content(|writer| {
        let failure = (writer.create_element("failure")).with_attribute(("message", summary));
        (failure.write_text_content(BytesText::new(&faults.join("\n")))).map(drop)
    })?;
    Ok(())
}

impl Report {
    /// Some case fails exactly if the run is not clean.
    pub fn to_junit(&self) -> io::Result<Vec<u8>> {
        let cases = cases(self);
        let failures = cases.iter().filter(|case| !case.1.is_empty()).count();
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        (writer.create_element("testsuite"))
            .with_attributes([
                (
                    "name",
                    &*format!("ringfence on Linux {}", escape(&self.kernel)),
                ),
                ("tests", &cases.len().to_string()),
                ("failures", &failures.to_string()),
            ])
            .write_inner_content(|writer| (cases.iter()).try_for_each(|c| write_case(writer, c)))?;
        Ok([writer.into_inner(), vec![b'\n']].concat())
    }
}
