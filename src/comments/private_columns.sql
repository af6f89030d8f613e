
-- A private column with no comment of its own gets that of its namesake in the first of these that has one.
-- The scheduler's relations are skipped in a build without it.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT ON (a.attrelid, a.attname)
               format('COMMENT ON COLUMN %s.%I IS %L', a.attrelid::regclass, a.attname,
                      col_description(namesake.attrelid, namesake.attnum))
        FROM (VALUES ('registry', '{targets}'::text[]),
                     ('source_reads', '{targets}'),
                     ('loads', '{load_log, load_statistics, registry}'),
                     ('readable_loads', '{load_log, load_statistics, loads, registry}'),
                     ('target_state', '{refresh_bookmark, load_log, load_statistics, registry}'),
                     ('current_state', '{refresh_bookmark, registry}'),
                     ('held_changes', '{load_log, refresh_bookmark, target_state, targets, registry}'),
                     ('withdrawn_loads', '{load_log, targets, registry}'),
                     ('files', '{file_log, loads, registry}'),
                     ('target_checks', '{checks, registry}'),
                     ('check_results', '{check_log}'),
                     ('option_changes', '{option_log, loads, registry}'),
                     ('held_closures', '{load_log}'),
                     ('added_columns', '{registry}'),
                     ('jobs', '{load_queue, registry}'),
                     ('declared_dependencies', '{registry}'),
                     ('all_dependencies', '{dependencies}')) private (name, models)
        CROSS JOIN unnest(models) WITH ORDINALITY model (name, place)
        JOIN pg_attribute a ON a.attrelid = to_regclass(format('loadguard.%I', private.name))
        JOIN pg_attribute namesake
          ON namesake.attrelid = to_regclass(format('loadguard.%I', model.name)) AND namesake.attname = a.attname
        WHERE col_description(a.attrelid, a.attnum) IS NULL
          AND col_description(namesake.attrelid, namesake.attnum) IS NOT NULL
        ORDER BY a.attrelid, a.attname, model.place
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
