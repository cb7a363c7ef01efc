# haproxy on every node, answering on port 8080. An edit is validated, then reloaded.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: haproxy
spec:
  allNodes: true
  packages:
    - name: haproxy
  files:
    - path: /etc/haproxy/haproxy.cfg
      mode: "0640"
      content: |
        global
          user haproxy
          group haproxy
          maxconn 1000

        defaults
          mode http
          timeout connect 5s
          timeout client 30s
          timeout server 30s

        frontend hello
          bind :8080
          http-request return status 200 content-type text/plain lf-string "hello from %H\n"
      validate: haproxy -c -f "$1"
      requires:
        - package: haproxy
  services:
    - name: haproxy
      state: Running
      enabled: true
      reloadOn:
        - file: /etc/haproxy/haproxy.cfg
