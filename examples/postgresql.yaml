# The distribution's PostgreSQL, open to the pod network (put in yours). A change of the access
# rules is reloaded and drops no connection; a change of the settings restarts the server.
# The role `app` has the password in a Secret, and gets a new one when you change that:
#   kubectl -n hostconfig create secret generic postgresql --from-literal=password=...
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: postgresql
spec:
  nodeSelector:
    matchLabels: {example.com/role: database}
  vars:
    - name: etc
      cases:
        - {when: os.codename == "bookworm", value: /etc/postgresql/15/main}
        - {when: os.codename == "trixie", value: /etc/postgresql/17/main}
        - {when: os.codename == "jammy", value: /etc/postgresql/14/main}
        - {when: os.codename == "noble", value: /etc/postgresql/16/main}
        - {when: os.family == "rhel", value: /var/lib/pgsql/data}
  packages:
    - {name: postgresql, when: os.family == "debian"}
    - {name: postgresql-server, when: os.family == "rhel"}
  scripts:
    - name: initdb
      when: os.family == "rhel"
      check: test -e /var/lib/pgsql/data/PG_VERSION
      run: postgresql-setup --initdb
      requires:
        - package: postgresql-server
    - name: app-role
      user: postgres
      env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: postgresql, key: password}
      # The check can't see the password, so without this the old one would stay.
      rerunOnChange: true
      check: psql -Atc "select 1 from pg_database where datname = 'app'" | grep -q 1
      # The password is on no command line, and psql quotes it.
      run: |
        psql --set ON_ERROR_STOP=1 <<'SQL'
        \set password `printenv PASSWORD`
        select 'create role app login' where to_regrole('app') is null \gexec
        alter role app password :'password';
        select 'create database app owner app'
          where not exists (select from pg_database where datname = 'app') \gexec
        SQL
      requires:
        - service: postgresql
  fileEdits:
    - name: settings
      path: "{{ vars.etc }}/postgresql.conf"
      block: |
        listen_addresses = '*'
        password_encryption = 'scram-sha-256'
      requires:
        - package: postgresql
        - script: initdb
    - name: access
      path: "{{ vars.etc }}/pg_hba.conf"
      block: |
        host app app 10.244.0.0/16 scram-sha-256
      requires:
        - package: postgresql
        - script: initdb
  services:
    - name: postgresql
      state: Running
      enabled: true
      restartOn:
        - fileEdit: settings
      reloadOn:
        - fileEdit: access
  healthChecks:
    - name: accepting
      run: pg_isready
