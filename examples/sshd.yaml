# SSH by key only, and never as root. Make sure first that another account has your key.
# For Debian 11, Ubuntu 20.04, RHEL 9 and later, where sshd reads sshd_config.d.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: sshd
spec:
  allNodes: true
  removalPolicy: Revert
  packages:
    - {name: openssh-server, removalPolicy: Retain}
  files:
    # sshd keeps the first value that it reads, so this must sort before cloud-init's file.
    - path: /etc/ssh/sshd_config.d/00-hardening.conf
      mode: "0600"
      content: |
        PermitRootLogin no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        X11Forwarding no
        MaxAuthTries 4
      validate: |
        # Debian's sshd wants this directory even for a test.
        mkdir -p /run/sshd
        sshd -t -f "$1"
      requires:
        - package: openssh-server
  services:
    # No `state`: where a socket starts sshd, as on Ubuntu 24.04, it need not be running.
    - name: "{{ 'ssh' if os.family == 'debian' else 'sshd' }}"
      reloadOn:
        - file: /etc/ssh/sshd_config.d/00-hardening.conf
