# The data formats that a program refuses to open in another major version. A policy's `formats` has the same keys.
#
#   name       the format; rows of one name read each other's files
#   images     repositories, in any registry and below any prefix; * stands for any text
#   major      a pattern for the tag, whose first group is the version
#   allows     same (the default); next: one major version up; newer: any version up
#   folder     where the image keeps its files
#   variables  the environment variables that name another folder; the first one that is set counts

- name: PostgreSQL
  images: [postgres, postgis/postgis]
  major: &postgres '^(9\.\d+|\d+)(?:$|[.a-z-])'
  folder: /var/lib/postgresql/data
  variables: [PGDATA]

- name: PostgreSQL
  images: [pgvector/pgvector]
  major: '(?:^|-)pg(\d+)'
  folder: /var/lib/postgresql/data
  variables: [PGDATA]

- name: PostgreSQL
  images: ["bitnami*/postgresql", "bitnami*/postgresql-repmgr"]
  major: *postgres
  folder: /bitnami/postgresql/data
  variables: [POSTGRESQL_DATA_DIR, PGDATA]
