//! Checks of the source: its settings, the account, and the tables that the pairs match.

use std::collections::{BTreeMap, BTreeSet};

use lontra_shared::{TableName, config::Pipeline, nearest};

use super::{Forecast, Report};
use crate::{
    Fault, Result,
    catalog::{Catalog, Phase, Table},
    load::State,
    mysql::{
        Connection, error,
        grants::Grants,
        sql::{Columns, identifier, qualified, text},
    },
    select::{
        Source, needs_consent, start,
        survey::{Survey, list_tables},
    },
};

/// `None` if the source is in no state to be asked about its tables.
pub async fn check(
    source: &mut Source,
    pipeline: &Pipeline,
    state: &State,
    report: &mut Report,
) -> Result<Option<Forecast>> {
    check_settings(source, pipeline, report).await?;
    if !check_binlog(source, pipeline, report).await? {
        return Ok(None);
    }
    let mut catalog = state.catalog.clone();
    let (survey, phase) = match (&state.position, &pipeline.start) {
        (None, Some(start)) => (start::resolve(source, pipeline, start).await?.1, Phase::Live),
        (position, _) => {
            if let Some(position) = position {
                let holds = source.verify_holds(position).await;
                report.record(holds);
            }
            (Survey::take(source, pipeline, &catalog, &BTreeSet::new()).await?, Phase::Pending)
        }
    };
    let refused = Vec::from_iter(survey.refused.iter().map(|(name, _)| name.clone()));
    let adopted = survey.adopt(pipeline, &mut catalog, &phase);
    // A table that the stream has yet to rename would seem to be in its own way.
    let is_behind = state.position.is_some();
    match is_behind {
        true => report.notes.extend(
            adopted.problems.iter().map(|fault| format!("the pipeline may stop later: {fault}")),
        ),
        false => report.problems.extend(adopted.problems),
    }
    let new = Vec::from_iter(adopted.setups.iter().map(|(id, _)| *id));

    check_pairs(&mut source.connection, pipeline, &catalog, &refused, is_behind, report).await?;
    let has_gtids = state
        .position
        .as_ref()
        .map_or(source.has_gtids().await?, |position| position.gtids.is_some());
    for table in new.iter().map(|&id| &catalog[id]).filter(|table| table.phase == Phase::Pending) {
        match check_copy(&mut source.connection, pipeline, &catalog, table, has_gtids).await {
            // The table has changed since it was read, and the run will read it again.
            Err(fault)
                if error::is_missing(&fault)
                    || fault.server_code() == Some(error::NO_SUCH_COLUMN) => {}
            outcome => _ = report.record(outcome.map_err(|fault| fault.in_table(&table.source))),
        }
    }
    note_leftovers(&mut source.connection, pipeline, &catalog, report).await?;
    Ok(Some(Forecast { catalog, new }))
}

async fn check_copy(
    connection: &mut Connection,
    pipeline: &Pipeline,
    catalog: &Catalog,
    table: &Table,
    has_gtids: bool,
) -> Result<()> {
    let columns = Columns::of(&table.definition).names(&table.stored());
    connection.query(format!("SELECT {columns} FROM {} LIMIT 0", qualified(&table.source))).await?;
    if has_gtids || !catalog.needs_snapshot(table.id) {
        return Ok(());
    }
    needs_consent(connection, pipeline, table).await?.map_or(Ok(()), Err)
}

async fn check_settings(
    source: &mut Source,
    pipeline: &Pipeline,
    report: &mut Report,
) -> Result<()> {
    let name = &pipeline.source.name;
    let settings = "SELECT @@GLOBAL.binlog_format, @@lower_case_table_names, @@log_replica_updates";
    let settings = source.connection.query_one(settings).await?;
    if settings.text(0) != "ROW" {
        let remedy = "run SET PERSIST binlog_format = 'ROW', and let applications reconnect";
        report.problem(format!("{name} has binlog_format={}", settings.text(0)), remedy);
    }
    if settings.text(1) == "2" {
        report.problem(
            format!("{name} has lower_case_table_names=2"),
            "use a source that has 0 or 1",
        );
    }
    if settings.text(2) == "0"
        && source.connection.query("SHOW REPLICA STATUS").await.is_ok_and(|rows| !rows.is_empty())
    {
        let cause = format!("{name} is a replica that leaves what it replicates out of its binlog");
        report.problem(cause, "turn log_replica_updates on, or use its primary as the source");
    }
    Ok(())
}

/// Returns whether the binlog's position can be read.
async fn check_binlog(
    source: &mut Source,
    pipeline: &Pipeline,
    report: &mut Report,
) -> Result<bool> {
    let name = &pipeline.source.name;
    let grant = |privilege: &'static str| {
        move |fault: Fault| match fault.server_code() {
            Some(1227) => {
                fault.with_remedy(format!("GRANT {privilege} ON *.* TO the account of {name}"))
            }
            _ => fault,
        }
    };
    let status = source.status().await.map_err(grant("REPLICATION CLIENT"));
    let Some(status) = report.record(status) else {
        let everything = TableName::new("", "");
        if !Grants::of(&mut source.connection).await?.allow("REPLICATION SLAVE", &everything) {
            let remedy = format!("GRANT REPLICATION SLAVE ON *.* TO the account of {name}");
            report.problem(format!("the account of {name} may not read the binlog"), remedy);
        }
        return Ok(false);
    };
    let file = source.position_in(&status.text(0), crate::position::Coordinates::FIRST_OFFSET)?;
    let dump = source.file_created(&file).await.map_err(grant("REPLICATION SLAVE"));

    let list = |column| {
        Vec::from_iter(status.text(column).split(',').filter(|s| !s.is_empty()).map(str::to_owned))
    };
    let (only, ignored) = (list(2), list(3));
    let mut schemas = BTreeSet::from_iter(ignored.iter().cloned());
    schemas.extend(source.connection.query("SHOW DATABASES").await?.iter().map(|row| row.text(0)));
    for schema in schemas.iter().filter(|schema| pipeline.pairs.match_schema(schema)) {
        if if only.is_empty() { ignored.contains(schema) } else { !only.contains(schema) } {
            let remedy = "remove binlog-do-db and binlog-ignore-db from its configuration";
            report.problem(format!("{name} leaves the schema {schema} out of its binlog"), remedy);
        }
    }
    Ok(report.record(dump).is_some() || pipeline.start.is_none())
}

async fn check_pairs(
    connection: &mut Connection,
    pipeline: &Pipeline,
    catalog: &Catalog,
    refused: &[TableName],
    has_run: bool,
    report: &mut Report,
) -> Result<()> {
    let synced = || catalog.tables().map(|table| &table.source).chain(refused);
    for table in synced() {
        let targets =
            BTreeSet::from_iter(pipeline.pairs.0.iter().filter_map(|pair| pair.route(table)));
        if let [first, second, ..] = &Vec::from_iter(targets)[..] {
            let cause = format!("pairs send {table} both to {first} and to {second}");
            report.problem(
                cause,
                "let one pair match it, and use another pipeline for a second copy",
            );
        }
    }
    for pair in
        pipeline.pairs.0.iter().filter(|pair| !synced().any(|table| pair.route(table).is_some()))
    {
        let schemas =
            Vec::from_iter(connection.query("SHOW DATABASES").await?.iter().map(|row| row.text(0)));
        let visible = list_tables(connection, schemas.iter()).await?;
        let exact = pair.exact_source();
        let candidates = match exact {
            Some(_) => Vec::from_iter(visible.iter().map(TableName::to_string)),
            None => schemas
                .iter()
                .filter(|schema| !pair.matches_schema(schema))
                .map(|schema| format!("{schema}.*"))
                .collect(),
        };
        let hint = nearest(&pair.source, candidates)
            .map(|name| format!("; did you mean {name}?"))
            .unwrap_or_default();
        let cause = format!(
            "`{}` matches no table that the account of {} can see{hint}",
            pair.source, pipeline.source.name
        );
        match exact {
            // With `start`, it may be made after that point.
            Some(name) if !has_run && !visible.contains(&name) => {
                report.problem(cause, "correct the name, or grant SELECT on the table")
            }
            _ => report.notes.push(format!("{cause}\n  tables that match later will be synced")),
        }
    }
    Ok(())
}

/// Views, routines, triggers, events and grants are not carried.
async fn note_leftovers(
    connection: &mut Connection,
    pipeline: &Pipeline,
    catalog: &Catalog,
    report: &mut Report,
) -> Result<()> {
    let schemas = BTreeSet::from_iter(catalog.schemas());
    let list = String::from_iter(schemas.iter().map(|schema| format!(",{}", text(schema))));
    let listing = format!(
        "SELECT 'views', table_schema, table_name, table_name FROM information_schema.tables \
         WHERE table_type = 'VIEW' AND table_schema IN (''{list}); \
         SELECT 'triggers', trigger_schema, trigger_name, event_object_table FROM information_schema.triggers \
         WHERE trigger_schema IN (''{list}); \
         SELECT 'routines', routine_schema, routine_name, NULL FROM information_schema.routines \
         WHERE routine_schema IN (''{list}); \
         SELECT 'events', event_schema, event_name, NULL FROM information_schema.events WHERE event_schema IN (''{list})"
    );
    let mut leftovers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in connection.query(listing).await? {
        let schema = row.text(1);
        let is_concerned = match row.0[3] {
            Some(_) => pipeline.pairs.route(&TableName::new(&schema, row.text(3))).is_some(),
            None => pipeline.pairs.route_schema(&schema).is_some(),
        };
        if is_concerned {
            leftovers.entry(row.text(0)).or_default().push(format!("{schema}.{}", row.text(2)));
        }
    }
    report.notes.extend(
        leftovers
            .iter()
            .map(|(kind, names)| format!("{kind} are not carried: {}", names.join(", "))),
    );

    report.notes.push("users and grants are not carried".into());

    let grants = Grants::of(connection).await?;
    for schema in schemas {
        let hidden = [("triggers", "TRIGGER"), ("routines", "EXECUTE"), ("events", "EVENT")];
        let hidden = hidden
            .iter()
            .filter(|(_, privilege)| !grants.allow(privilege, &TableName::new(schema, "")));
        let (kinds, privileges): (Vec<_>, Vec<_>) = hidden.copied().unzip();
        if !kinds.is_empty() {
            let (kinds, privileges, schema) =
                (kinds.join(", "), privileges.join(", "), identifier(schema));
            report.notes.push(format!(
                "any {kinds} in {schema} are not carried, and cannot be listed without {privileges}"
            ));
        }
    }
    Ok(())
}
