# A baseline like that of the common hardening roles. Try it with `mode: Audit` first.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: hardening
spec:
  allNodes: true
  vars:
    - {name: unwanted, value: [xinetd, inetd, ypserv, telnet-server, rsh-server, prelink]}
    - {name: blocked, value: [cramfs, freevxfs, jffs2, hfs, hfsplus, udf, tipc, sctp, dccp, rds]}
    - {name: audit, value: {debian: auditd, rhel: audit}}
    - {name: programs, value: [/usr/bin, /usr/sbin, /usr/local/bin, /usr/local/sbin]}
    - name: mountOptions
      value: {/dev/shm: noexec, /boot: nodev, /home: nodev, /proc: hidepid=invisible}
    - name: sysctls
      value:
        fs.protected_hardlinks: 1
        fs.protected_symlinks: 1
        fs.suid_dumpable: 0
        kernel.core_uses_pid: 1
        kernel.kptr_restrict: 2
        kernel.randomize_va_space: 2
        kernel.sysrq: 0
        kernel.yama.ptrace_scope: 1
        net.ipv4.icmp_echo_ignore_broadcasts: 1
        net.ipv4.icmp_ignore_bogus_error_responses: 1
        net.ipv4.icmp_ratelimit: 100
        net.ipv4.tcp_rfc1337: 1
        vm.mmap_min_addr: 65536
    # Each is set for `all` and for `default`.
    - name: interfaceSysctls
      value:
        net.ipv4.conf.all.accept_redirects: 0
        net.ipv4.conf.all.accept_source_route: 0
        net.ipv4.conf.all.log_martians: 1
        net.ipv4.conf.all.secure_redirects: 0
        net.ipv4.conf.all.send_redirects: 0
        net.ipv6.conf.all.accept_ra: 0
        net.ipv6.conf.all.accept_redirects: 0
  packages:
    - {name: "{{ item }}", forEach: vars.unwanted, state: Absent}
    - {name: "{{ vars.audit[os.family] }}"}
    - {name: libpam-passwdqc, when: os.family == "debian"}
  kernelModules:
    - {name: "{{ item }}", forEach: vars.blocked, state: Blocked}
    - {name: vfat, state: Blocked, when: not exists("/sys/firmware/efi")}
  mounts:
    - {path: "{{ item.key }}", options: ["{{ item.value }}"], forEach: vars.mountOptions, ifExists: true}
  files:
    - {path: /etc/*shadow*, glob: true, owner: root, maxMode: "0640"}
    - {path: "/etc/{{ item }}*", forEach: "['passwd', 'group']", glob: true, owner: root, maxMode: "0644"}
    - {path: /etc/cron.*, glob: true, type: Directory, owner: root, maxMode: "0700"}
    - {path: /home/*, glob: true, type: Directory, maxMode: "0700"}
    - {path: "{{ directory }}", forEach: directory in vars.programs, recursive: true, maxMode: "6755"}
    - {path: "/home/*/{{ item }}", forEach: "['.rhosts', '.netrc']", glob: true, state: Absent}
    - {path: "{{ file }}", forEach: "file in ['/root/.rhosts', '/root/.netrc', '/etc/hosts.equiv']", state: Absent}
    - {path: /usr/bin/su, owner: root, group: root, mode: "0750"}
    - {path: /etc/security/limits.d/10-core.conf, content: "* hard core 0\n"}
    - path: /usr/share/pam-configs/passwdqc
      when: os.family == "debian"
      requires: [{package: libpam-passwdqc}]
      content: |
        Name: passwdqc
        Default: yes
        Priority: 1024
        Password-Type: Primary
        Password:
          requisite pam_passwdqc.so min=disabled,disabled,16,12,8
  fileEdits:
    - name: login
      path: /etc/login.defs
      merge:
        format: KeyValue
        content: |
          PASS_MAX_DAYS 60
          PASS_MIN_DAYS 7
          LOGIN_RETRIES 5
          LOGIN_TIMEOUT 60
          UMASK 027
          DEFAULT_HOME no
          ENCRYPT_METHOD SHA512
    - name: auditd
      path: /etc/audit/auditd.conf
      requires: [{package: "{{ vars.audit[os.family] }}"}]
      merge: {format: INI, content: max_log_file_action = keep_logs}
  sysctls:
    - {name: "{{ item.key }}", value: "{{ item.value }}", forEach: "vars.sysctls | combine(vars.interfaceSysctls)"}
    - {name: "{{ item.key | replace('.all.', '.default.') }}", value: "{{ item.value }}", forEach: vars.interfaceSysctls}
  scripts:
    - name: system-shells
      check: |
        ! awk -F: '$3 > 0 && $3 < 1000 && $1 != "sync" && $7 !~ /nologin|false/' /etc/passwd | grep .
      run: |
        awk -F: '$3 > 0 && $3 < 1000 && $1 != "sync" && $7 !~ /nologin|false/ {print $7, $1}' /etc/passwd |
          tee -a /var/lib/earlier-shells | cut -d' ' -f2 | xargs -rn1 usermod --shell /usr/sbin/nologin
      revert: xargs -rn2 usermod --shell </var/lib/earlier-shells && rm /var/lib/earlier-shells
    - name: pam
      when: os.family == "debian"
      run: pam-auth-update --package
      runOn: [{file: /usr/share/pam-configs/passwdqc}]
    # auditd's unit refuses a restart.
    - name: auditd
      run: pkill -HUP -x auditd || true
      runOn: [{fileEdit: auditd}]
  services:
    - {name: ctrl-alt-del.target, masked: true}
