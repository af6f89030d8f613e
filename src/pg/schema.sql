\echo Use "CREATE EXTENSION pg_loadguard" to load this file. \quit

GRANT USAGE ON SCHEMA loadguard TO PUBLIC;
