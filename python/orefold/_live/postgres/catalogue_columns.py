"""This module lists the tables of PostgreSQL's catalogue that clients read, with those of their columns that they use.

A column holds integers, unless a type follows its name.
"""

import functools

import pyarrow as pa

_TYPES = {"": pa.int64(), "text": pa.string(), "bool": pa.bool_(), "real": pa.float32()}
_TYPES |= {"oid": pa.uint32(), "texts": pa.list_(pa.string()), "ints": pa.list_(pa.int64())}

PG_CATALOG = {
    "pg_am": "oid amname:text amtype:text",
    "pg_attrdef": "oid adrelid adnum adbin:text",
    "pg_attribute": """attrelid attname:text atttypid:oid attstattarget attlen attnum attndims atttypmod attstorage:text
        attcompression:text attnotnull:bool atthasdef:bool attidentity:text attgenerated:text attisdropped:bool
        attislocal:bool attinhcount attcollation attacl:texts attoptions:texts attfdwoptions:texts""",
    "pg_auth_members": "roleid member grantor admin_option:bool",
    "pg_class": """oid relname:text relnamespace reltype reloftype relowner relam relfilenode reltablespace relpages
        reltuples:real reltoastrelid relhasindex:bool relisshared:bool relpersistence:text relkind:text relnatts
        relchecks relhasrules:bool relhastriggers:bool relhassubclass:bool relrowsecurity:bool relforcerowsecurity:bool
        relispopulated:bool relreplident:text relispartition:bool relacl:texts reloptions:texts relpartbound:text""",
    "pg_collation": "oid collname:text collnamespace",
    "pg_constraint": """oid conname:text connamespace contype:text condeferrable:bool condeferred:bool convalidated:bool
        conrelid contypid conindid conparentid confrelid confupdtype:text confdeltype:text confmatchtype:text
        conislocal:bool connoinherit:bool conkey:ints confkey:ints conbin:text""",
    "pg_cursors": "name:text statement:text",
    "pg_database": """oid datname:text datdba encoding datlocprovider:text datistemplate:bool datallowconn:bool
        datconnlimit dattablespace datcollate:text datctype:text daticulocale:text datacl:texts""",
    "pg_depend": "classid objid objsubid refclassid refobjid refobjsubid deptype:text",
    "pg_description": "objoid classoid objsubid description:text",
    "pg_enum": "oid enumtypid enumsortorder:real enumlabel:text",
    "pg_extension": "oid extname:text extowner extnamespace extversion:text",
    "pg_get_keywords": "word:text catcode:text",  # In PostgreSQL this is a function.
    "pg_index": """indexrelid indrelid indnatts indnkeyatts indisunique:bool indnullsnotdistinct:bool indisprimary:bool
        indisexclusion:bool indisclustered:bool indisvalid:bool indisreplident:bool indkey:ints indcollation:ints
        indclass:ints indoption:ints indexprs:text indpred:text""",
    "pg_inherits": "inhrelid inhparent inhseqno inhdetachpending:bool",
    "pg_matviews": "schemaname:text matviewname:text matviewowner:text definition:text",
    "pg_namespace": "oid nspname:text nspowner nspacl:texts",
    "pg_opclass": "oid opcname:text opcdefault:bool",
    "pg_policy": """oid polname:text polrelid polcmd:text polpermissive:bool polroles:ints polqual:text
        polwithcheck:text""",
    "pg_proc": """oid proname:text pronamespace proowner prokind:text proretset:bool pronargs prorettype
        proargtypes:ints proallargtypes:ints proargmodes:texts proargnames:texts""",
    "pg_publication": "oid pubname:text puballtables:bool",
    "pg_publication_namespace": "oid pnpubid pnnspid",
    "pg_publication_rel": "oid prpubid prrelid prqual:text prattrs:ints",
    "pg_range": "rngtypid rngsubtype rngmultitypid",
    "pg_roles": """oid rolname:text rolsuper:bool rolinherit:bool rolcreaterole:bool rolcreatedb:bool rolcanlogin:bool
        rolreplication:bool rolconnlimit rolvaliduntil:text rolbypassrls:bool""",
    "pg_sequence": "seqrelid seqtypid seqstart seqincrement seqmax seqmin seqcache seqcycle:bool",
    "pg_settings": "name:text setting:text",
    "pg_stat_user_tables": "relid schemaname:text relname:text n_live_tup",
    "pg_statistic_ext": "oid stxrelid stxname:text stxnamespace stxstattarget stxkeys:ints stxkind:texts",
    "pg_tables": """schemaname:text tablename:text tableowner:text tablespace:text hasindexes:bool hasrules:bool
        hastriggers:bool rowsecurity:bool""",
    "pg_tablespace": "oid spcname:text",
    "pg_timezone_names": "name:text",
    "pg_trigger": "oid tgrelid tgparentid tgname:text tgenabled:text tgisinternal:bool tgconstraint",
    "pg_type": """oid typname:text typnamespace typowner typlen typbyval:bool typtype:text typcategory:text
        typisdefined:bool typdelim:text typrelid typelem typarray typinput:text typoutput:text typreceive:text
        typsend:text typstorage:text typnotnull:bool typbasetype typtypmod typndims typcollation typdefault:text""",
    "pg_views": "schemaname:text viewname:text viewowner:text definition:text",
}
_TABLE = "table_catalog:text table_schema:text table_name:text"
_CONSTRAINT = "constraint_catalog:text constraint_schema:text constraint_name:text"
INFORMATION_SCHEMA = {
    "columns": f"""{_TABLE} column_name:text ordinal_position column_default:text is_nullable:text data_type:text
        character_maximum_length numeric_precision numeric_scale datetime_precision collation_name:text udt_schema:text
        udt_name:text is_identity:text is_generated:text is_updatable:text""",
    "key_column_usage": f"{_CONSTRAINT} {_TABLE} column_name:text ordinal_position",
    "referential_constraints": f"""{_CONSTRAINT} unique_constraint_catalog:text unique_constraint_schema:text
        unique_constraint_name:text update_rule:text delete_rule:text""",
    "schemata": "catalog_name:text schema_name:text schema_owner:text",
    "table_constraints": f"{_CONSTRAINT} {_TABLE} constraint_type:text",
    "tables": f"{_TABLE} table_type:text is_insertable_into:text",
    "views": f"{_TABLE} view_definition:text",
}


@functools.cache
def schema_of(table: str) -> pa.Schema:
    columns = (each.partition(":") for each in (PG_CATALOG | INFORMATION_SCHEMA)[table].split())
    return pa.schema((name, _TYPES[kind]) for name, _, kind in columns)
