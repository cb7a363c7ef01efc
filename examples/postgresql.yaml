# The distribution's PostgreSQL, open to the pod network (put in yours). A change of the access
# rules is reloaded and drops no connection; a change of the settings restarts the server.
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
