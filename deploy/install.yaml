# Generated from charts/hostconfig. Apply it with: kubectl apply --server-side
apiVersion: v1
kind: Namespace
metadata:
  name: hostconfig
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: hostconfig/templates/quota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: hostconfig
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: quota
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical","system-cluster-critical"]}

---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
---
# Source: hostconfig/templates/crds.yaml
# Generated from the types in crds/src.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hostconfigs.hostconfig.dev
spec:
  group: hostconfig.dev
  names:
    kind: HostConfig
    plural: hostconfigs
    shortNames:
    - hc
    singular: hostconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.nodes.drifted
      name: Drifted
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.updateRevision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Packages, files, services and scripts to keep converged on the selected nodes.
        properties:
          spec:
            description: What the selected nodes should have, and how changes reach them.
            properties:
              allNodes:
                description: If true, every node is selected, including the control plane. Windows, Fargate and virtual-kubelet nodes can't run the agent, and are never selected.
                type: boolean
              assertions:
                description: Rules that are only checked. A rule that fails is reported as drift, and blocks nothing.
                items:
                  description: A rule that a command checks. `kubectl hostconfig audit` lists the nodes that fail it.
                  properties:
                    description:
                      description: A description of the rule, for reports.
                      maxLength: 1000
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The name of the rule in reports.
                      maxLength: 255
                      minLength: 1
                      type: string
                    run:
                      description: A command that must not change the host. The rule holds if the command exits 0 within 60 s. The last lines of its output are reported.
                      type: string
                    template:
                      description: If true, `run` is rendered as a template. `name` and `description` are rendered with `forEach`.
                      type: boolean
                    when:
                      description: A template expression, such as `os.family == "debian"`. If it is false, the rule is skipped.
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              caCertificates:
                description: Certificate authorities for the host to trust.
                items:
                  description: Certificates in the host's trust store.
                  properties:
                    content:
                      description: The certificates, in PEM format. A private key is refused.
                      type: string
                    contentFrom:
                      description: The ConfigMap or Secret to take the certificates from.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The name of the file, without `.crt`. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Present certificate needs content or contentFrom, not both, and an Absent one takes neither
                    rule: '(has(self.state) && self.state == ''Absent'') ? !has(self.content) && !has(self.contentFrom) : has(self.content) != has(self.contentFrom)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              dependsOn:
                description: Configs that must be Ready on a node before the node gets a new revision of this config. Repairs of drift never wait for them.
                items:
                  description: Another HostConfig.
                  properties:
                    name:
                      description: The name of the HostConfig.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              fileEdits:
                description: Changes to parts of files that something else owns.
                items:
                  description: A change to part of a file that something else owns. The rest of the file is kept.
                  properties:
                    block:
                      description: Text to keep between `# BEGIN hostconfig NAME` and `# END hostconfig NAME`. A new block goes at the end of the file, or above the first section of an OpenSSH file.
                      type: string
                    create:
                      description: If true, a missing file is created. By default, a missing file fails with `NotFound`.
                      type: boolean
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    ifExists:
                      description: If true, a missing file is left missing, and the edit applies once the file appears.
                      type: boolean
                    line:
                      description: A line to set, change or remove.
                      properties:
                        after:
                          description: A regular expression. A new line goes below the last line that matches. Some line must match.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        before:
                          description: A regular expression. A new line goes above the first line that matches. Some line must match.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        match:
                          description: A regular expression that may match anywhere in a line. A line with the words of `value` always matches. With `replace` or `forEach`, this is rendered as a template, in which each value matches literally.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        replace:
                          description: The text that replaces each match of `match`. `$1` and `${name}` are groups, and `$$` is a dollar sign. No line is added. Rendered as a template, in which each value stays text.
                          maxLength: 4095
                          type: string
                        state:
                          description: '`Present` (default) or `Absent`.'
                          enum:
                          - Present
                          - Absent
                          type: string
                        value:
                          description: The whole line, with no backreferences. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a Present line needs value, and an Absent one match or value
                        rule: has(self.value) || has(self.replace) || (has(self.match) && has(self.state) && self.state == 'Absent')
                      - message: a Present line takes before or after, not both, and an Absent one neither
                        rule: 'has(self.state) && self.state == ''Absent'' ? !has(self.before) && !has(self.after) : !has(self.before) || !has(self.after)'
                      - message: 'replace needs match, and takes no value, before, after or state: Absent'
                        rule: '!has(self.replace) || (has(self.match) && !has(self.value) && !has(self.before) && !has(self.after) && (!has(self.state) || self.state == ''Present''))'
                    merge:
                      description: Keys to set in a TOML, YAML, JSON, INI, Env or KeyValue file.
                      properties:
                        content:
                          description: The document to merge, as text. Tables are merged key by key, any other value replaces the file's value, and null removes a key.
                          type: string
                        format:
                          description: '`TOML`, `YAML`, `JSON`, `INI`, `Env` or `KeyValue`: the format of both the file and `content`. `KeyValue` is for the `KEY value` lines of login.defs, sshd_config and chrony.conf.'
                          enum:
                          - TOML
                          - YAML
                          - JSON
                          - INI
                          - Env
                          - KeyValue
                          type: string
                        listKeys:
                          description: Fields that identify the items of a list, such as `name`. A list of tables is merged by the first of these that all its items have. A list of `--flag=value` is merged by flag.
                          items:
                            type: string
                          maxItems: 20
                          type: array
                      required:
                      - content
                      - format
                      type: object
                      x-kubernetes-validations:
                      - message: listKeys is for TOML, YAML and JSON
                        rule: '!has(self.listKeys) || size(self.listKeys) == 0 || !(self.format in [''INI'', ''Env'', ''KeyValue''])'
                    name:
                      description: The name of the edit, which also marks its block in the file. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    path:
                      description: The absolute path of a file of at most 4 MiB. For a TOML, YAML or JSON `merge`, the file must be UTF-8. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      pattern: ^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    template:
                      description: If true, `merge.content`, `block` and this resource's commands are rendered as Jinja templates.
                      type: boolean
                    validate:
                      description: A command that must accept the edited file before it is installed. `$1` is the path of a copy of the file, which the command must not change.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set exactly one of merge, block and line
                    rule: '[has(self.merge), has(self.block), has(self.line)].exists_one(set, set)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              files:
                description: Files, directories and symbolic links.
                items:
                  description: A file, directory or symbolic link.
                  properties:
                    content:
                      description: The exact content, where `""` is an empty file. Without `content` and `contentFrom`, only the metadata is managed, and the file is never created.
                      type: string
                    contentFrom:
                      description: The source of the content. For a `Directory`, this is a whole ConfigMap or Secret, archives or images.
                      properties:
                        archiveMember:
                          description: The one regular file to take from the archive at the URL. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        configMapKeyRef:
                          description: A key in the `data` or `binaryData` of a ConfigMap in the operator's namespace.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        configMapRef:
                          description: For a `Directory`, a ConfigMap in the operator's namespace. Each key becomes a file.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        image:
                          description: An OCI image with its digest, as in `registry.example.com/tool@sha256:...`. The node's containerd pulls it, and nothing in it is run. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        imagePath:
                          description: The absolute path of the file or directory to take from the image. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        secretKeyRef:
                          description: A key in a Secret in the operator's namespace. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretRef:
                          description: For a `Directory`, a Secret in the operator's namespace. Each key becomes a file with mode 0600.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: The SHA-256 of what the URL serves, in hex. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        sources:
                          description: For a `Directory`, several archives or images that fill it together. An entry that two of them have must be the same in both.
                          items:
                            description: An archive at a URL, or a directory in an image.
                            properties:
                              image:
                                description: An OCI image with its digest, as an alternative to `url`. Rendered as a template.
                                maxLength: 4095
                                minLength: 1
                                type: string
                              imagePath:
                                description: The absolute path of the directory to take from the image. Rendered as a template.
                                maxLength: 4095
                                minLength: 1
                                type: string
                              sha256:
                                description: The SHA-256 of what the URL serves, in hex. Rendered as a template.
                                maxLength: 4095
                                minLength: 1
                                type: string
                              stripComponents:
                                description: How many leading components to remove from each path in the archive.
                                format: int64
                                maximum: 4294967295
                                minimum: 0.0
                                type: integer
                              url:
                                description: The http or https URL of an archive. Rendered as a template.
                                maxLength: 4095
                                minLength: 1
                                type: string
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                        stripComponents:
                          description: For a `Directory`, how many leading components to remove from each path in the archive.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        url:
                          description: An http or https URL. A node downloads it only if its file differs. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of configMapKeyRef, secretKeyRef, url and image, or for a Directory configMapRef, secretRef or sources
                        rule: '[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.url), has(self.configMapRef), has(self.secretRef), has(self.image), has(self.sources)].exists_one(set, set)'
                      - message: url needs sha256, and sha256 and archiveMember need url
                        rule: has(self.url) == has(self.sha256) && (has(self.url) || !has(self.archiveMember))
                      - message: stripComponents needs url
                        rule: has(self.url) || !has(self.stripComponents)
                      - message: set image and imagePath together
                        rule: has(self.image) == has(self.imagePath)
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    glob:
                      description: If true, `path` is a pattern with `*` and `?`. The entry sets the metadata of the matches of its `type`, or removes them, and creates nothing. If false, `*` is an ordinary character.
                      type: boolean
                    group:
                      description: A group name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    ifExists:
                      description: If true, the resource applies only if the path exists, and nothing is created.
                      type: boolean
                    linkTarget:
                      description: What a `Symlink` points to. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    maxMode:
                      description: The most permissive mode that is allowed, as an alternative to `mode`. Bits are only cleared.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be an octal mode such as "0644"
                        rule: self.matches('^[0-7]{3,4}$')
                    mode:
                      description: Octal permissions in quotes, such as `"0640"`. By default, a new file gets 0644, or 0600 if it uses a Secret. An existing file keeps its mode, unless it is world-readable and starts to use a Secret. May be a template that gives four digits.
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: must be an octal mode such as "0644"
                        rule: self.matches('^[0-7]{3,4}$|[{][{%]')
                    owner:
                      description: A user name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    path:
                      description: The absolute path, without `.`, `..`, `//` or a trailing slash. Missing parent directories are created with owner root and mode 0755. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      pattern: ^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    purge:
                      description: If true, a `Directory` with `contentFrom` loses every entry that is not from that source. An entry is kept if a config writes it, a package owns it, or it is a mount point.
                      type: boolean
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    recursive:
                      description: 'If true, the mode, owner and group apply to the files below a directory. With `type: Directory`, they also apply to the directories. A file that is not executable stays so.'
                      type: boolean
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`. A directory is removed only if it is empty.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    template:
                      description: If true, the content and this resource's commands are rendered as Jinja templates.
                      type: boolean
                    type:
                      description: '`File` (default), `Directory` or `Symlink`.'
                      enum:
                      - File
                      - Directory
                      - Symlink
                      type: string
                    validate:
                      description: A command that must accept new content before it is installed. `$1` is the path of a copy of the content, which the command must not change.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set content or contentFrom, not both
                    rule: '!(has(self.content) && has(self.contentFrom))'
                  - message: content, contentFrom and validate are for a Present File, and contentFrom also for a Directory
                    rule: '!(has(self.content) || has(self.contentFrom) || has(self.validate)) || ((!has(self.type) || self.type == ''File'' || (self.type == ''Directory'' && !has(self.content) && !has(self.validate))) && (!has(self.state) || self.state == ''Present''))'
                  - message: configMapRef, secretRef, sources and stripComponents are for a Directory, which takes no single key or member
                    rule: '!has(self.contentFrom) || (has(self.type) && self.type == ''Directory'' ? !(has(self.contentFrom.configMapKeyRef) || has(self.contentFrom.secretKeyRef) || has(self.contentFrom.archiveMember)) : !(has(self.contentFrom.configMapRef) || has(self.contentFrom.secretRef) || has(self.contentFrom.stripComponents) || has(self.contentFrom.sources)))'
                  - message: purge is for a Directory with contentFrom
                    rule: '!has(self.purge) || !self.purge || (has(self.contentFrom) && has(self.type) && self.type == ''Directory'')'
                  - message: a Present Symlink needs linkTarget, and nothing else takes it
                    rule: has(self.linkTarget) == (has(self.type) && self.type == 'Symlink' && (!has(self.state) || self.state == 'Present'))
                  - message: a Symlink has no mode
                    rule: '!has(self.mode) || !has(self.type) || self.type != ''Symlink'''
                  - message: set mode or maxMode, not both, and neither on a Symlink
                    rule: '!has(self.maxMode) || (!has(self.mode) && (!has(self.type) || self.type != ''Symlink''))'
                  - message: a download can't be a template
                    rule: '!has(self.contentFrom) || !(has(self.contentFrom.url) || has(self.contentFrom.image) || has(self.contentFrom.sources)) || !has(self.template) || !self.template'
                  - message: glob and recursive take no content, contentFrom, validate or linkTarget
                    rule: '!((has(self.glob) && self.glob) || (has(self.recursive) && self.recursive)) || !(has(self.content) || has(self.contentFrom) || has(self.validate) || has(self.linkTarget))'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              freezes:
                description: Spans of days on which every window is closed. A freeze also works without `maintenanceWindows`.
                items:
                  description: A span of whole days on which no window is open.
                  properties:
                    from:
                      description: The first frozen day, such as `2027-12-20`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date such as "2027-12-20"
                        rule: self.matches('^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])(T00:00:00Z)?$')
                    timeZone:
                      description: 'An IANA time zone, such as `Europe/Berlin`. Default: that of the first maintenance window, or else `UTC`.'
                      maxLength: 64
                      type: string
                    until:
                      description: The last frozen day, such as `2028-01-03`. Changes resume when this day has ended.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a date such as "2027-12-20"
                        rule: self.matches('^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])(T00:00:00Z)?$')
                  required:
                  - from
                  - until
                  type: object
                maxItems: 50
                type: array
              groups:
                description: Local groups.
                items:
                  description: A local group, managed with the host's own tools.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    gid:
                      description: The numeric group ID. An ID that another group has is refused. May be a template.
                      maximum: 4294967294.0
                      minimum: 0.0
                      pattern: \{[{%]
                      x-kubernetes-int-or-string: true
                    name:
                      description: The group's name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    system:
                      description: If true, a new group gets an ID from the system range.
                      type: boolean
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: root is never removed
                    rule: self.name != 'root' || !(has(self.state) && self.state == 'Absent')
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              healthChecks:
                description: Commands that run after all resources, and after any reboot. They must pass before the node is Ready, before it is uncordoned, and before the rollout continues.
                items:
                  description: A command that tells whether the node works.
                  properties:
                    env:
                      description: Environment variables for `run`. If a Secret feeds the check, its output is withheld.
                      items:
                        description: An environment variable.
                        properties:
                          name:
                            description: 'The name of the variable: letters, digits and `_`, not starting with a digit.'
                            maxLength: 255
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            description: The value. Rendered as a template.
                            type: string
                          valueFrom:
                            description: The ConfigMap or Secret to take the value from.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              configMapKeyRef:
                                description: A key in a ConfigMap's `data` or `binaryData`.
                                properties:
                                  key:
                                    description: The key in the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: A key in a Secret. The value is encrypted for the nodes that need it.
                                properties:
                                  key:
                                    description: The key in the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of value and valueFrom
                          rule: has(self.value) != has(self.valueFrom)
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    name:
                      description: The name of the check in status.
                      maxLength: 255
                      minLength: 1
                      type: string
                    run:
                      description: A command that must not change the host. Exit code 0 means healthy.
                      type: string
                    template:
                      description: If true, `run` is rendered as a Jinja template.
                      type: boolean
                    timeout:
                      description: How long the command is retried before the check fails. Default `2m`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    when:
                      description: A template expression, such as `os.family == "debian"`. If it is false, the check is skipped.
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              interval:
                description: How often every resource is checked again. Watches catch most drift sooner. Default `10m`.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as "90s" or "1h30m"
                  rule: self.matches('^([0-9]{1,6}[hms])+$')
              kernelArguments:
                description: Arguments on the kernel's command line.
                items:
                  description: Arguments on the kernel's command line. A change drains and reboots the node, and is tried for one boot before it becomes permanent.
                  properties:
                    absent:
                      description: Arguments to remove, as `key` or `key=value`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The name of this set of arguments. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    present:
                      description: Arguments to add, in this order. They replace other arguments with the same keys. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: 'kernel arguments take no rebootIf: the node reboots if /proc/cmdline differs'
                    rule: '!has(self.rebootIf)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kernelModules:
                description: Kernel modules to load or block.
                items:
                  description: A kernel module, loaded or blocked now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The module's own name, not an alias. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    options:
                      description: The module's parameters, such as `max_part=8 max_loop=16`. If necessary, a module that is not in use is reloaded to apply them.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Loaded` (default) or `Blocked`. A blocked module is unloaded, and can''t be loaded again.'
                      enum:
                      - Loaded
                      - Blocked
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Blocked module takes no options
                    rule: '!has(self.options) || !has(self.state) || self.state != ''Blocked'''
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              maintenanceWindows:
                description: 'The times at which a node may get a new revision or a revert, and at which a drain or a round of patching may start. Work that has started finishes. New nodes, repairs that need no drain, rollbacks, `undo` and the fix for a failed node don''t wait. Default: at any time.'
                items:
                  description: A weekly span of time.
                  properties:
                    days:
                      description: 'The days on which the window opens, such as `[Sat, Sun]`. Default: every day.'
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      maxItems: 7
                      type: array
                    end:
                      description: The time at which the window closes, in quotes. A time at or before `start` means the next day.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be a 24-hour time such as "22:00"
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                    start:
                      description: The time at which the window opens, in quotes, such as `"22:00"`.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be a 24-hour time such as "22:00"
                        rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                    timeZone:
                      description: An IANA time zone, such as `Europe/Berlin`. Default `UTC`.
                      maxLength: 64
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 50
                type: array
              mode:
                default: Enforce
                description: '`Enforce` (default) changes hosts. `Audit` only reports what would change, but still runs `check` commands and health checks.'
                enum:
                - Enforce
                - Audit
                type: string
              mounts:
                description: File systems, mounted now and at every boot.
                items:
                  description: A file system, mounted now and listed in /etc/fstab. The host still boots if the mount fails. With no `source`, the entry sets only the `options` of a mount that is there.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    format:
                      description: If true, the file system is created, but only on a device with no signature or partition table.
                      type: boolean
                    ifExists:
                      description: If true, an entry with no `source` does nothing where `path` is not a mount point.
                      type: boolean
                    options:
                      description: Mount options, such as `noatime`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    overExisting:
                      description: If true, the mount may hide files that are already in the directory.
                      type: boolean
                    path:
                      description: The mount point, which is created if it is missing. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      pattern: ^/$|^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    source:
                      description: 'What to mount, as in fstab: a device, `UUID=...`, `LABEL=...`, `host:/export`, a directory to bind, or `tmpfs`. Rendered as a template.'
                      maxLength: 4095
                      minLength: 1
                      type: string
                    state:
                      description: '`Mounted` (default), or `Absent` to unmount without force and remove the entry from /etc/fstab.'
                      enum:
                      - Mounted
                      - Absent
                      type: string
                    type:
                      description: The type, such as `ext4`, `xfs`, `nfs`, `tmpfs`, or `none` to bind. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Mounted mount needs source and type, or only options
                    rule: (has(self.source) && has(self.type)) || (has(self.state) && self.state == 'Absent') || (!has(self.source) && !has(self.type) && has(self.options) && size(self.options) > 0)
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              nodeSelector:
                description: The nodes to configure. The selector must not be empty. To select every node, set `allNodes`.
                properties:
                  matchExpressions:
                    description: Requirements on labels. A node must meet all of them.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 100
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have, with these values.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'is empty: give it a label with a value, or an expression'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              packages:
                description: Packages to install, pin or remove.
                items:
                  description: A package, managed with the host's apt or dnf.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    hold:
                      description: Whether upgrades of the package are blocked, with apt hold or dnf versionlock.
                      type: boolean
                    name:
                      description: The exact package name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    recommends:
                      description: Whether an installation brings apt's Recommends or dnf's weak dependencies. By default, the host's own setting decides. A package that is installed already is not changed.
                      type: boolean
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    source:
                      description: A .deb or .rpm file to install the package from. Its dependencies come from the repositories.
                      properties:
                        sha256:
                          description: The SHA-256 of what the URL serves, in hex. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                        url:
                          description: An http or https URL. Rendered as a template.
                          maxLength: 4095
                          minLength: 1
                          type: string
                      required:
                      - sha256
                      - url
                      type: object
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    version:
                      description: An exact version, or a prefix that ends in `*`, in quotes. The epoch is optional. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: an Absent package takes no version or hold
                    rule: '!has(self.state) || self.state != ''Absent'' || !(has(self.version) || (has(self.hold) && self.hold))'
                  - message: an Absent package takes no source
                    rule: '!has(self.state) || self.state != ''Absent'' || !has(self.source)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              preconditions:
                description: Commands that run before a revision changes a node. If one fails, nothing changes there, and the node counts as failed.
                items:
                  description: A command that must succeed before a revision changes a node.
                  properties:
                    description:
                      description: What the node must have, for the message of a failure.
                      maxLength: 1000
                      type: string
                    name:
                      description: The name of the precondition in status.
                      maxLength: 255
                      minLength: 1
                      type: string
                    run:
                      description: A command that must not change the host. The precondition holds if the command exits 0 within 60 s.
                      type: string
                    template:
                      description: If true, `run` is rendered as a Jinja template. It can't use a Secret.
                      type: boolean
                    when:
                      description: A template expression, such as `os.family == "debian"`. If it is false, the precondition is skipped.
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              readyLabel:
                description: The key of a label that is set to "true" on each Node while this config is Ready there.
                maxLength: 317
                minLength: 1
                type: string
              removalPolicy:
                description: '`RevertDropped` (default) undoes what is dropped from the config, and changes nothing when the config is deleted or leaves a node. `Revert` undoes in both cases, and `Retain` in neither.'
                enum:
                - Retain
                - RevertDropped
                - Revert
                type: string
              repositories:
                description: Where packages come from.
                items:
                  description: A repository for apt or dnf. Signatures are always checked.
                  properties:
                    components:
                      description: Components for apt, such as `main`. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 20
                      type: array
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    key:
                      description: The repository's signing key, in ASCII armour. Without a key, the host must trust the signer.
                      type: string
                    keyFrom:
                      description: The ConfigMap or Secret to take the signing key from, armoured or binary.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    name:
                      description: The NAME of the file NAME.sources or NAME.repo, and the id for dnf. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    priority:
                      description: For apt, the pin priority of the URL's host, where the highest wins. For dnf, the repository's priority, where the lowest wins.
                      format: int32
                      maximum: 32767.0
                      minimum: -32768.0
                      type: integer
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    suites:
                      description: Suites for apt, such as `bookworm`. Without any, the repository is flat. Each is rendered as a template.
                      items:
                        type: string
                      maxItems: 20
                      type: array
                    url:
                      description: An http, https or file URL. The package manager fills in its own variables, such as `$(ARCH)` and `$basearch`. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a Present repository needs url
                    rule: has(self.url) || (has(self.state) && self.state == 'Absent')
                  - message: set key or keyFrom, not both
                    rule: '!(has(self.key) && has(self.keyFrom))'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              revisionHistoryLimit:
                description: How many revisions to keep for `kubectl hostconfig history` and `undo`, including the latest. Default 10, and at most 100.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              rollout:
                description: How fast a change spreads, and when it stops.
                properties:
                  after:
                    description: Configs that must have finished their present spec on all their nodes before a node gets a new revision of this config. Rollbacks, `undo`, repairs and the fix for a harmed node don't wait.
                    items:
                      description: A HostConfig that rolls out first.
                      properties:
                        name:
                          description: The name of the HostConfig.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  canary:
                    description: The canary nodes, which finish before any other node starts.
                    properties:
                      matchExpressions:
                        description: Requirements on labels. A node must meet all of them.
                        items:
                          description: A condition on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for `In` and `NotIn`.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 100
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have, with these values.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'is empty: give it a label with a value, or an expression'
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  canarySoak:
                    description: How long the canaries must stay Ready before any other node starts. Default `0s`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  confirmWithin:
                    description: How long a node has to be healthy again after a reboot, before the change is rolled back. With `RollBack`, this is also how long the config has to be Ready after its last change. Default `5m`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  drain:
                    description: Settings for the drains that this config asks for. Each replaces the chart's value of the same name.
                    properties:
                      deleteEmptyDirData:
                        description: Whether to evict pods that use an emptyDir, whose data is then lost.
                        type: boolean
                      evictUnmanaged:
                        description: Whether to evict pods that have no controller to replace them.
                        type: boolean
                      skipPods:
                        description: Label selectors, such as `app=cache`, for pods that stay on the node.
                        items:
                          type: string
                        maxItems: 20
                        type: array
                      timeout:
                        description: How long the evictions may take before the drain is given up.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as "90s" or "1h30m"
                          rule: self.matches('^([0-9]{1,6}[hms])+$')
                      waitForPods:
                        description: Label selectors for pods that the drain waits for, and never evicts.
                        items:
                          type: string
                        maxItems: 20
                        type: array
                    type: object
                  gates:
                    description: Conditions on other objects or on metrics, which must all hold before another node is admitted or drained.
                    items:
                      description: A condition that every matching object must meet, or a Prometheus query. The gate is closed on an error, or if no object matches.
                      properties:
                        apiVersion:
                          description: The objects' API version, such as `ceph.rook.io/v1`. The chart's `gates.rules` must allow reading them.
                          type: string
                        expr:
                          description: A CEL expression of at most 1,024 bytes, such as `object.status.ceph.health == "HEALTH_OK"`.
                          type: string
                        kind:
                          description: The kind of the objects, such as `CephCluster`. `Secret` is not allowed.
                          type: string
                        name:
                          description: The name of the gate in status.
                          maxLength: 255
                          minLength: 1
                          type: string
                        namespace:
                          description: 'The namespace of the objects. Default: all namespaces.'
                          type: string
                        objectName:
                          description: The name of the one object to check.
                          type: string
                        prometheus:
                          description: A query in place of objects. The gate is open while the query has no result.
                          properties:
                            query:
                              description: PromQL, such as `ALERTS{alertstate="firing", severity="critical"}`.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            url:
                              description: The server's address, such as `http://prometheus.monitoring:9090`. The chart's `gates.prometheusUrls` must list it.
                              maxLength: 2048
                              minLength: 1
                              type: string
                          required:
                          - query
                          - url
                          type: object
                        selector:
                          description: The labels of the objects to check. Without this and `objectName`, every object is checked.
                          properties:
                            matchExpressions:
                              description: Requirements on labels. A node must meet all of them.
                              items:
                                description: A condition on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              maxItems: 100
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a node must have, with these values.
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: 'is empty: give it a label with a value, or an expression'
                            rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set at most one of objectName and selector
                        rule: '!(has(self.objectName) && has(self.selector))'
                      - message: set either prometheus, or all of apiVersion, kind and expr
                        rule: 'has(self.prometheus) ? !has(self.apiVersion) && !has(self.kind) && !has(self.expr) : has(self.apiVersion) && has(self.kind) && has(self.expr)'
                    maxItems: 20
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  hooks:
                    description: Steps that run before each drain that this config asks for, and after it.
                    properties:
                      afterUncordon:
                        description: Steps that run once the drain is over, even if it has failed. Each is tried until it succeeds, and the node counts as drained until then.
                        items:
                          description: A script on the node, or a Job. Either gets the node's name in `NODE_NAME`, and must be safe to run twice.
                          properties:
                            cronJob:
                              description: The name of a suspended CronJob in the operator's namespace. A Job is made from its template.
                              type: string
                            name:
                              description: The name of the hook in status.
                              maxLength: 255
                              minLength: 1
                              type: string
                            run:
                              description: A script of at most 16 KiB, which runs as root on the node. It is no template.
                              maxLength: 16384
                              type: string
                            timeout:
                              description: How long one run may take. Default `10m`.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as "90s" or "1h30m"
                                rule: self.matches('^([0-9]{1,6}[hms])+$')
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of run and cronJob
                            rule: has(self.run) != has(self.cronJob)
                        maxItems: 10
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      beforeDrain:
                        description: Steps that run before the node is cordoned. A failure stops the drain, which is tried again later.
                        items:
                          description: A script on the node, or a Job. Either gets the node's name in `NODE_NAME`, and must be safe to run twice.
                          properties:
                            cronJob:
                              description: The name of a suspended CronJob in the operator's namespace. A Job is made from its template.
                              type: string
                            name:
                              description: The name of the hook in status.
                              maxLength: 255
                              minLength: 1
                              type: string
                            run:
                              description: A script of at most 16 KiB, which runs as root on the node. It is no template.
                              maxLength: 16384
                              type: string
                            timeout:
                              description: How long one run may take. Default `10m`.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as "90s" or "1h30m"
                                rule: self.matches('^([0-9]{1,6}[hms])+$')
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of run and cronJob
                            rule: has(self.run) != has(self.cronJob)
                        maxItems: 10
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  maxFailures:
                    description: How many nodes may fail before the rollout halts. Default 0.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  maxUnavailable:
                    description: 'How many nodes may change at once: a number, or a percentage of the selected nodes. Default `10%`, and at least 1.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1, or a percentage from 1% to 100%
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                  minReady:
                    description: How long a node must stay Ready before the next node may take its place. Default `0s`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  onFailure:
                    description: What a node does when a new revision fails on it. `Auto` (default) rolls back a change that breaks something which worked before, and retries any other failure. `RollBack` rolls back every failure, and `Halt` rolls back nothing. In each case the node counts as failed.
                    enum:
                    - Auto
                    - Halt
                    - RollBack
                    type: string
                  progressDeadline:
                    description: How long a node may take before it counts as failed. Time spent waiting for a maintenance window is not counted. Default `30m`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as "90s" or "1h30m"
                      rule: self.matches('^([0-9]{1,6}[hms])+$')
                  topologyKey:
                    description: The key of a Node label, such as `topology.kubernetes.io/zone`. The nodes with one value finish before the next value starts. Values go in name order, and nodes without the label go last.
                    maxLength: 317
                    minLength: 1
                    type: string
                type: object
              scripts:
                description: Scripts, for changes that no other kind can make.
                items:
                  description: A script. Without `check`, `runOn` and `everyBoot`, the script runs once on each node, and again when its text, `env`, `user` or `workingDir` changes.
                  properties:
                    background:
                      description: If true, the script counts as done once it has started. At most one instance runs at a time, and its exit is reported.
                      type: boolean
                    check:
                      description: A command that must not change the host. The script runs if this command exits non-zero, and the command must pass afterwards.
                      type: string
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    env:
                      description: Environment variables for `run`, `check` and `revert`.
                      items:
                        description: An environment variable.
                        properties:
                          name:
                            description: 'The name of the variable: letters, digits and `_`, not starting with a digit.'
                            maxLength: 255
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            description: The value. Rendered as a template.
                            type: string
                          valueFrom:
                            description: The ConfigMap or Secret to take the value from.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              configMapKeyRef:
                                description: A key in a ConfigMap's `data` or `binaryData`.
                                properties:
                                  key:
                                    description: The key in the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: A key in a Secret. The value is encrypted for the nodes that need it.
                                properties:
                                  key:
                                    description: The key in the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of value and valueFrom
                          rule: has(self.value) != has(self.valueFrom)
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    everyBoot:
                      description: If true, the script runs once after each boot.
                      type: boolean
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The name under which this config records the script's runs. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    rerunOnChange:
                      description: Whether the script runs again when its text, `env`, `user` or `workingDir` changes, even though `check` passes. A new Secret value is such a change. If this field is left out and a Secret has changed since the last run, the script fails with `RerunUndecided`.
                      type: boolean
                    retries:
                      description: After this many failed runs in a row, the script waits for `kubectl hostconfig retry` or a new revision. With 0 or 1, a failed run is not repeated. By default the script is retried for ever.
                      format: int64
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    revert:
                      description: A command that undoes the script, run when the script is reverted.
                      type: string
                    run:
                      description: The script's text. Without a shebang it runs under `sh -e`.
                      type: string
                    runFrom:
                      description: The ConfigMap or Secret to take the script's text from.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    runOn:
                      description: Resources whose change makes the script run.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    template:
                      description: If true, this resource's commands are rendered as Jinja templates.
                      type: boolean
                    timeout:
                      description: How long the script may run before it is ended, with all its children. Default `10m`, or no limit for a background script.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    user:
                      description: The user to run as. Default root.
                      maxLength: 255
                      minLength: 1
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                    workingDir:
                      description: The absolute directory to run in. Default `/`.
                      maxLength: 4095
                      pattern: ^/[^\x00\n]*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: set exactly one of run and runFrom
                    rule: has(self.run) != has(self.runFrom)
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              services:
                description: systemd units.
                items:
                  description: A systemd unit.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    dropIns:
                      description: Drop-ins, written to /etc/systemd/system/UNIT.d. A change restarts the unit if it is active.
                      items:
                        description: A drop-in file, which adds settings to a unit.
                        properties:
                          content:
                            description: The text of the file.
                            type: string
                          name:
                            description: The file's name, such as `10-limits`; `.conf` may be left out.
                            maxLength: 200
                            minLength: 1
                            type: string
                        required:
                        - content
                        - name
                        type: object
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    enabled:
                      description: Whether the unit starts at boot.
                      type: boolean
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    masked:
                      description: Whether the unit is masked, so that nothing can start it.
                      type: boolean
                    name:
                      description: The unit's name; `.service` may be left out. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    reloadOn:
                      description: Resources whose change reloads the unit. A unit that can't reload is restarted.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    restartOn:
                      description: Resources whose change restarts the unit. Several changes cause one restart. kubelet and the container runtime also restart when a file that they read at start changes, unless this is an empty list.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    state:
                      description: '`Running` or `Stopped`. If this is left out, triggers restart the unit only if it is active, and a missing unit is skipped.'
                      enum:
                      - Running
                      - Stopped
                      type: string
                    template:
                      description: If true, `unit`, the drop-ins and `rebootIf` are rendered as Jinja templates.
                      type: boolean
                    unit:
                      description: The unit file, written to /etc/systemd/system. A change restarts the unit if it is active.
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: a masked unit can't be Running or enabled
                    rule: '!has(self.masked) || !self.masked || !((has(self.state) && self.state == ''Running'') || (has(self.enabled) && self.enabled))'
                  - message: a masked unit takes no unit text
                    rule: '!has(self.masked) || !self.masked || !has(self.unit)'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: If true, rollouts and repairs stop. Nothing is reverted.
                type: boolean
              swap:
                description: Swap files and devices.
                items:
                  description: A swap file or device, which is turned on or off now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    path:
                      description: A file, or a device that has a swap signature. With `Absent`, `*` means all swap that no config declares. Rendered as a template.
                      maxLength: 4095
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    size:
                      description: The size of a swap file, such as `2Gi`. Without a size, the file must exist. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    state:
                      description: '`Present` (default) or `Absent`.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: 'path * needs state: Absent'
                    rule: self.path != '*' || (has(self.state) && self.state == 'Absent')
                  - message: Absent swap takes no size
                    rule: '!has(self.size) || !(has(self.state) && self.state == ''Absent'')'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              sysctls:
                description: Kernel parameters.
                items:
                  description: A kernel parameter, set now and at every boot.
                  properties:
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    name:
                      description: The name of the parameter, such as `net.ipv4.ip_forward`. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    value:
                      description: The value, in quotes. Spacing between several values doesn't matter. Rendered as a template.
                      maxLength: 4095
                      type: string
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  - value
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              updates:
                description: Package updates for the nodes. Each round of patching freezes the pending updates into one set of versions, which rolls out like any other change.
                properties:
                  disruption:
                    description: '`Drain` (default) drains a node before its packages are upgraded, and `None` doesn''t. A node is always drained before a reboot.'
                    enum:
                    - Drain
                    - None
                    type: string
                  exclude:
                    description: The names of packages to skip. `*` and `?` are wildcards.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  include:
                    description: Packages to update even if they are held, pinned, or part of Kubernetes or the container runtime. `exclude` takes precedence.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  reboot:
                    description: '`IfNeeded` (default) reboots a node whenever the host needs a reboot, even after an update by another tool. `Never` only reports the need.'
                    enum:
                    - IfNeeded
                    - Never
                    type: string
                  schedule:
                    description: When a round of patching starts, as five cron fields such as `"0 2 * * SAT"`. By default, only `kubectl hostconfig patch` starts a round.
                    maxLength: 255
                    type: string
                  scope:
                    description: '`Security` (default) installs security updates and their dependencies. `All` installs every update.'
                    enum:
                    - Security
                    - All
                    type: string
                  setFrom:
                    description: Takes the versions from a ConfigMap, and not from a round. `kubectl hostconfig updates --export` prints such a set in another cluster.
                    properties:
                      configMapKeyRef:
                        description: A key of a ConfigMap in the operator's namespace.
                        properties:
                          key:
                            description: The key in the object.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  timeZone:
                    description: The IANA time zone of `schedule`, such as `Europe/Berlin`. Default `UTC`.
                    maxLength: 64
                    type: string
                type: object
              users:
                description: Local users, and their SSH keys.
                items:
                  description: A local user, managed with the host's own tools. A field that is left out is not changed.
                  properties:
                    absentGroups:
                      description: The names of supplementary groups that the user is kept out of. The groups need not exist. Dropping a name does not put the user back. Each name is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    disruption:
                      description: '`Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots the node afterwards.'
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    exclusiveKeys:
                      description: If true, all other keys are removed from `authorized_keys` and `authorized_keys2`. A source with no key is then refused.
                      type: boolean
                    forEach:
                      description: An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element, which templates read as `item`. Write `tool in vars.tools` to give the element another name.
                      type: string
                    group:
                      description: The primary group's name. A new user's default is a group of the same name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    groups:
                      description: The names of supplementary groups. If this list added the user to a group and later drops the group, the user leaves it. Each name is rendered as a template.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    home:
                      description: The home directory, which is created if it is missing, and never moved. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      type: string
                    locked:
                      description: Whether every login is refused, including logins with an SSH key.
                      type: boolean
                    name:
                      description: The login name. Rendered as a template.
                      maxLength: 255
                      minLength: 1
                      type: string
                    passwordHashFrom:
                      description: A Secret with the user's password, as a crypt hash such as `mkpasswd` prints.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        secretKeyRef:
                          description: A key in a Secret. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretRef:
                          description: A Secret that has only hashes, each under its user's name. Use this with `forEach`.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                    rebootIf:
                      description: 'With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.'
                      type: string
                    removalPolicy:
                      description: Overrides the config's `removalPolicy` for this resource.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    requires:
                      description: Resources that must succeed first. A resource that `when` skips counts as succeeded.
                      items:
                        description: Another resource of this config. Exactly one key.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          caCertificate:
                            description: The `name` of an entry in `caCertificates`, as written.
                            type: string
                          file:
                            description: The `path` of an entry in `files`, as written.
                            type: string
                          fileEdit:
                            description: The `name` of an entry in `fileEdits`, as written.
                            type: string
                          group:
                            description: The `name` of an entry in `groups`, as written.
                            type: string
                          kernelArgument:
                            description: The `name` of an entry in `kernelArguments`, as written.
                            type: string
                          kernelModule:
                            description: The `name` of an entry in `kernelModules`, as written.
                            type: string
                          mount:
                            description: The `path` of an entry in `mounts`, as written.
                            type: string
                          package:
                            description: The `name` of an entry in `packages`, as written.
                            type: string
                          repository:
                            description: The `name` of an entry in `repositories`, as written.
                            type: string
                          script:
                            description: The `name` of an entry in `scripts`, as written.
                            type: string
                          service:
                            description: The `name` of an entry in `services`, as written.
                            type: string
                          swap:
                            description: The `path` of an entry in `swap`, as written.
                            type: string
                          sysctl:
                            description: The `name` of an entry in `sysctls`, as written.
                            type: string
                          user:
                            description: The `name` of an entry in `users`, as written.
                            type: string
                        type: object
                      maxItems: 1000
                      type: array
                    shell:
                      description: The login shell, which must exist. Rendered as a template.
                      maxLength: 4095
                      minLength: 2
                      type: string
                    sshKeys:
                      description: Lines for `~/.ssh/authorized_keys`. A key is removed from the file when it is removed from this list, or when the user is removed from the config. With `forEach`, each line is rendered as a template.
                      items:
                        type: string
                      maxItems: 200
                      type: array
                    sshKeysFrom:
                      description: A ConfigMap or Secret with more lines for `authorized_keys`.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: A key in a ConfigMap's `data` or `binaryData`.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key in a Secret. The value is encrypted for the nodes that need it.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    state:
                      description: '`Present` (default) or `Absent`. Removing a user keeps the home directory. A user who has a running process is locked until the process ends.'
                      enum:
                      - Present
                      - Absent
                      type: string
                    system:
                      description: If true, a new user is a system account. Such an account has no login shell, and has a home directory only if `home` or keys are set.
                      type: boolean
                    uid:
                      description: The numeric user ID. An ID that another user has is refused. May be a template.
                      maximum: 4294967294.0
                      minimum: 0.0
                      pattern: \{[{%]
                      x-kubernetes-int-or-string: true
                    when:
                      description: A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'rebootIf needs disruption: Reboot'
                    rule: '!has(self.rebootIf) || (has(self.disruption) && self.disruption == ''Reboot'')'
                  - message: root is never removed
                    rule: self.name != 'root' || !(has(self.state) && self.state == 'Absent')
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              vars:
                description: Values that templates read as `vars.NAME`. A var may use the vars above it.
                items:
                  description: A template value.
                  properties:
                    cases:
                      description: Alternative values. The first case whose `when` is true wins. If none is, the var is undefined.
                      items:
                        description: An alternative value for a var.
                        properties:
                          value:
                            description: 'The value: a string, boolean, number, list or map. Each string in it is rendered as a template.'
                            x-kubernetes-preserve-unknown-fields: true
                          when:
                            description: A template expression. If it is left out, the case always matches.
                            type: string
                        required:
                        - value
                        type: object
                      maxItems: 100
                      minItems: 1
                      type: array
                    name:
                      description: 'The name of the var: letters, digits and `_`, not starting with a digit.'
                      maxLength: 255
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    value:
                      description: 'The value: a string, boolean, number, list or map. Each string in it is rendered as a template.'
                      x-kubernetes-preserve-unknown-fields: true
                    valueFrom:
                      description: The ConfigMap, Secret or field of the Node to take the value from.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap in the operator's namespace.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        default:
                          description: The value to use if the source is missing, or if no Node matches. The value is not rendered.
                          x-kubernetes-preserve-unknown-fields: true
                        nodeAddress:
                          description: The Node's first address of this type, such as `InternalIP`.
                          enum:
                          - InternalIP
                          - ExternalIP
                          - InternalDNS
                          - ExternalDNS
                          - Hostname
                          type: string
                        nodeAnnotation:
                          description: The key of an annotation on the Node.
                          type: string
                        nodeLabel:
                          description: The key of a label on the Node.
                          type: string
                        nodes:
                          description: A selector of Nodes, which may be empty to select them all. The value is a list of `{name, internalIP}`, sorted by name, of at most 500 nodes. A change to the list rolls out as a new revision.
                          properties:
                            matchExpressions:
                              description: Requirements on labels. A node must meet all of them.
                              items:
                                description: A condition on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: '`In`, `NotIn`, `Exists` or `DoesNotExist`.'
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              maxItems: 100
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a node must have, with these values.
                              type: object
                          type: object
                        secretKeyRef:
                          description: A key of a Secret in the operator's namespace. Everything that uses the var is treated as secret.
                          properties:
                            key:
                              description: The key in the object.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation, nodeAddress and nodes
                        rule: '[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.nodeLabel), has(self.nodeAnnotation), has(self.nodeAddress), has(self.nodes)].exists_one(set, set)'
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of value, valueFrom and cases
                    rule: '!(has(self.valueFrom) && has(self.cases))'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              varsFrom:
                description: YAML maps of vars, in ConfigMaps or Secrets. A later map wins, and `vars` wins over all. The values are never rendered.
                items:
                  description: A YAML map of vars, in a ConfigMap or Secret.
                  properties:
                    configMapKeyRef:
                      description: A key of a ConfigMap in the operator's namespace.
                      properties:
                        key:
                          description: The key in the object.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    secretKeyRef:
                      description: A key of a Secret in the operator's namespace. Everything that uses one of its vars is treated as secret.
                      properties:
                        key:
                          description: The key in the object.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMapKeyRef and secretKeyRef
                    rule: has(self.configMapKeyRef) != has(self.secretKeyRef)
                maxItems: 20
                type: array
            type: object
            x-kubernetes-validations:
            - message: 'set exactly one of nodeSelector and allNodes: true'
              rule: has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)
          status:
            default:
              observedGeneration: -1
            description: The progress of the config on its nodes.
            properties:
              conditions:
                description: The conditions `Ready`, `Reconciling`, `Stalled` and `Drifted`. During an undo, `Undone` is true once the nodes have the earlier revision.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentRevision:
                description: The last revision that finished rolling out.
                type: string
              failures:
                description: The first few nodes that fail or have a conflict. Each node's HostState has the detail.
                items:
                  description: Why one node is not Ready.
                  properties:
                    message:
                      default: ''
                      description: What is wrong, and what to do.
                      type: string
                    node:
                      default: ''
                      description: The Node's name.
                      type: string
                    reason:
                      default: ''
                      description: A fixed word for the cause, from the agent or the controller.
                      type: string
                    resource:
                      description: The first resource at fault, such as `service:haproxy`.
                      type: string
                    suspects:
                      description: The configs that changed the node just before it went down or turned unhealthy, or just before one of this config's services or health checks failed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              headline:
                description: A short form of the true condition's message, without the note that it quotes from `failures` or `waits`. Left out if the message has no short form.
                type: string
              history:
                description: The last `revisionHistoryLimit` revisions, oldest first. The last revision that is not `unproven` and the target of an undo are always kept.
                items:
                  description: A revision in the config's history.
                  properties:
                    changeCause:
                      description: The `kubernetes.io/change-cause` annotation of the object that changed.
                      type: string
                    manager:
                      description: The field manager that made the last change to the spec or to a source.
                      type: string
                    number:
                      description: The revision's number, from 1. A revision that is used again gets a new number.
                      format: int64
                      minimum: 0.0
                      type: integer
                    revision:
                      description: A ControllerRevision in the operator's namespace.
                      type: string
                    time:
                      description: When the revision became the latest.
                      format: date-time
                      type: string
                    unproven:
                      description: True if the revision has not finished rolling out, was undone, or harmed a node. A plain `undo` skips it.
                      type: boolean
                  required:
                  - number
                  - revision
                  - time
                  type: object
                type: array
              nodes:
                description: How many nodes are in each state.
                properties:
                  conflicted:
                    default: 0
                    description: Nodes where another config owns a resource that this config declares differently.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  drifted:
                    default: 0
                    description: Nodes where Audit found something to change, or an assertion fails.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Nodes that failed three times in a row, passed `progressDeadline`, or went down just after a change.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  paused:
                    default: 0
                    description: Nodes that are paused or suspended.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Nodes that wait to be admitted.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  progressing:
                    default: 0
                    description: Nodes that have been admitted and are not done.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    description: Nodes that are Ready at `updateRevision`.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  removing:
                    default: 0
                    description: Nodes from which the config has not been removed yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  selected:
                    default: 0
                    description: Nodes that the config selects.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  unknown:
                    description: Nodes whose agent has been gone for 60 s. Left out if it is 0.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  unreachable:
                    default: 0
                    description: Nodes that are skipped because they are down.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  updated:
                    default: 0
                    description: Selected nodes that have been given `updateRevision`.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                default: 0
                description: The generation that this status describes; -1 until the controller has seen the config.
                format: int64
                type: integer
              observedSources:
                description: The versions of the ConfigMaps and Secrets that this status describes.
                items:
                  description: A ConfigMap or Secret that the spec uses, as the controller last saw it.
                  properties:
                    kind:
                      default: ''
                      description: '`ConfigMap` or `Secret`.'
                      type: string
                    name:
                      default: ''
                      description: The object's name.
                      type: string
                    namespace:
                      default: ''
                      description: The operator's namespace.
                      type: string
                    resourceVersion:
                      description: The object's `metadata.resourceVersion`. Left out if the object does not exist.
                      type: string
                  type: object
                type: array
              soakedRevision:
                description: The last revision that passed `rollout.canarySoak`.
                type: string
              summary:
                description: The numbers of Ready and selected nodes, such as `2/3`. If no node is selected any more, the number that still have the config, such as `3 to revert`.
                type: string
              updateRevision:
                description: The revision being rolled out.
                type: string
              updates:
                description: The state of patching, if the config has `updates`.
                properties:
                  collecting:
                    description: True while a round waits for the nodes to report their pending updates.
                    type: boolean
                  frozenIn:
                    description: The ControllerRevision that holds the latest frozen sets of package versions.
                    type: string
                  lastRound:
                    description: When the last round began.
                    format: date-time
                    type: string
                  nextRound:
                    description: When the next round is due. An overdue round waits for a rollout, a pause or an undo to end.
                    format: date-time
                    type: string
                  nodesPending:
                    default: 0
                    description: Nodes that have pending updates.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nodesToReboot:
                    default: 0
                    description: Nodes whose host needs a reboot.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nodesUnknown:
                    default: 0
                    description: Nodes that have not answered the last scan, or whose list of updates may be incomplete.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Pending updates, summed over the nodes. Updates that patching skips are not counted.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  request:
                    description: The last request from `kubectl hostconfig patch` that has started a round.
                    type: string
                  scannedAt:
                    description: When the nodes were last asked to refresh their package index.
                    format: date-time
                    type: string
                  schedule:
                    description: The schedule and time zone from which `nextRound` was calculated.
                    type: string
                type: object
              waits:
                description: The first few other nodes that are not Ready, and what each waits for.
                items:
                  description: Why one node is not Ready.
                  properties:
                    message:
                      default: ''
                      description: What is wrong, and what to do.
                      type: string
                    node:
                      default: ''
                      description: The Node's name.
                      type: string
                    reason:
                      default: ''
                      description: A fixed word for the cause, from the agent or the controller.
                      type: string
                    resource:
                      description: The first resource at fault, such as `service:haproxy`.
                      type: string
                    suspects:
                      description: The configs that changed the node just before it went down or turned unhealthy, or just before one of this config's services or health checks failed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HostConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: hostconfig/templates/crds.yaml
# Generated from the types in crds/src.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hoststates.hostconfig.dev
spec:
  group: hostconfig.dev
  names:
    kind: HostState
    plural: hoststates
    shortNames:
    - hs
    singular: hoststate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Configs
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.agent.version
      name: Agent
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The configs assigned to the Node of the same name, and how each is doing there.
        properties:
          spec:
            description: What the controller asks of the node. Not for users to edit.
            properties:
              assignments:
                description: The configs to apply, sorted by name. A config that is not here or in `removals` is never reverted.
                items:
                  description: The assignment of one revision of a config to this node.
                  properties:
                    admission:
                      description: 'How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it was `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted to the rollout.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    confirmWithin:
                      description: 'The config''s `rollout.confirmWithin`. Without it, nothing is rolled back, as under `onFailure: Halt`.'
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    goesFirst:
                      description: True if no node had finished this change when this node was admitted. The node watches for longer what the change starts or restarts.
                      type: boolean
                    handover:
                      description: Resources that this revision drops and that another config takes over. They are not reverted.
                      items:
                        type: string
                      type: array
                    harmOnly:
                      description: 'True under `onFailure: Auto`. The node rolls back a change that does harm, and retries any other failure.'
                      type: boolean
                    id:
                      description: An id that changes only with `revision`, `mode` and `nodeValues`. The agent repeats it in its report.
                      type: string
                    interval:
                      description: The config's `interval`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    mode:
                      description: '`Enforce` or `Audit`.'
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    nodeValues:
                      additionalProperties:
                        type: string
                      description: The values of the vars that come from the Node, by var name. Missing values are left out.
                      type: object
                    outdatedChecks:
                      description: The other configs whose next revision has yet to reach this node. Their health checks may describe what this revision changes on purpose, so a failure of those checks is no harm.
                      items:
                        type: string
                      type: array
                    preview:
                      description: Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
                      properties:
                        diff:
                          description: If true, the plan includes diffs of file content.
                          type: boolean
                        of:
                          description: The name of the config that would be replaced.
                          type: string
                        validate:
                          description: If true, each `validate` command runs on a copy of the new content.
                          type: boolean
                      required:
                      - of
                      type: object
                    removalPolicy:
                      description: The config's `removalPolicy`, which applies to the resources that this revision drops. Default `Retain`.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    revision:
                      description: A ControllerRevision in the operator's namespace.
                      type: string
                    sealedFor:
                      description: The UID of the ControllerRevision that `sealedKey` opens.
                      type: string
                    sealedKey:
                      description: The key to the revision's secrets, which only this node can open.
                      properties:
                        ciphertext:
                          description: The encrypted key, in age's format.
                          type: string
                        recipient:
                          description: A digest of the public key that the revision's key is encrypted to.
                          type: string
                      required:
                      - ciphertext
                      - recipient
                      type: object
                    skipsWindow:
                      description: True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait for a window.
                      type: boolean
                    soaking:
                      description: True for a canary during `rollout.canarySoak`. The node keeps what it needs to roll back.
                      type: boolean
                    suspected:
                      description: The revision that this entry replaced while that revision was suspected of harming the node.
                      properties:
                        caught:
                          description: True if the harm showed while the change was being made or checked, and not only soon after it.
                          type: boolean
                        revision:
                          description: The revision that made the change.
                          type: string
                      required:
                      - revision
                      type: object
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                    undoes:
                      description: True if `kubectl hostconfig undo` has chosen the revision. What it drops is reverted under every policy.
                      type: boolean
                    unrestarted:
                      description: 'The config''s services that have `restartOn: []`. A change to a file that one of them reads doesn''t restart it.'
                      items:
                        type: string
                      type: array
                  required:
                  - config
                  - id
                  - revision
                  type: object
                maxItems: 1000
                type: array
              drain:
                description: The node's drain, while it is in progress or granted.
                properties:
                  assignments:
                    description: The ids of the assignments and removals that may use the drain.
                    items:
                      type: string
                    type: array
                  granted:
                    description: True once the pods are gone, so that disruptive work may start.
                    type: boolean
                  grantedAt:
                    description: When the drain was last granted to an assignment or removal.
                    format: date-time
                    type: string
                  hooked:
                    description: The configs whose hooks have been queued for this drain.
                    items:
                      type: string
                    type: array
                  readyBefore:
                    description: The configs that were Ready before the drain was granted. The drain lasts until each is Ready again.
                    items:
                      type: string
                    type: array
                  startedAt:
                    description: When the drain began, or when its `beforeDrain` hooks ended.
                    format: date-time
                    type: string
                required:
                - assignments
                - startedAt
                type: object
              failedDrain:
                description: The last drain, if it has failed and is still needed.
                properties:
                  byHook:
                    description: True if a `beforeDrain` hook has failed.
                    type: boolean
                  message:
                    description: What blocked the drain.
                    type: string
                  retryAt:
                    description: When the drain may be tried again.
                    format: date-time
                    type: string
                required:
                - message
                - retryAt
                type: object
              hooks:
                description: The hooks that are still to run for the current or the last drain, in order.
                items:
                  description: A copy of one of a config's hooks, which outlasts that config.
                  properties:
                    config:
                      description: The HostConfig's name.
                      type: string
                    failed:
                      description: The last run, if it has failed.
                      properties:
                        count:
                          description: How many runs have failed.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        message:
                          description: Why the last run has failed.
                          type: string
                        retryAt:
                          description: When the hook is run again.
                          format: date-time
                          type: string
                      required:
                      - count
                      - message
                      - retryAt
                      type: object
                    hook:
                      description: The hook, as the config has declared it.
                      properties:
                        cronJob:
                          description: The name of a suspended CronJob in the operator's namespace. A Job is made from its template.
                          type: string
                        name:
                          description: The name of the hook in status.
                          maxLength: 255
                          minLength: 1
                          type: string
                        run:
                          description: A script of at most 16 KiB, which runs as root on the node. It is no template.
                          maxLength: 16384
                          type: string
                        timeout:
                          description: How long one run may take. Default `10m`.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as "90s" or "1h30m"
                            rule: self.matches('^([0-9]{1,6}[hms])+$')
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of run and cronJob
                        rule: has(self.run) != has(self.cronJob)
                    optional:
                      description: True for an `afterUncordon` hook that is dropped with the drain, since no `beforeDrain` of its config has begun.
                      type: boolean
                    running:
                      description: The run that is under way. Only one hook of a node has a run.
                      properties:
                        id:
                          description: An id that is new for each run on this node.
                          type: string
                        startedAt:
                          description: When the controller asked for the run.
                          format: date-time
                          type: string
                      required:
                      - id
                      - startedAt
                      type: object
                    stage:
                      description: '`BeforeDrain` or `AfterUncordon`.'
                      enum:
                      - BeforeDrain
                      - AfterUncordon
                      type: string
                  required:
                  - config
                  - hook
                  - stage
                  type: object
                maxItems: 1000
                type: array
              joining:
                description: The configs that selected the Node when it joined, and that it has not received yet. They don't wait for the rollout's budget.
                items:
                  type: string
                type: array
              paused:
                description: 'The Node''s `hostconfig.dev/paused` annotation: `*`, or config names.'
                items:
                  type: string
                type: array
              removals:
                description: Configs to take off the node.
                items:
                  description: A request to remove a config from the node. The node's own records decide what has to be undone.
                  properties:
                    admission:
                      description: 'How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it was `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted to the rollout.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    handover:
                      description: Resources that another config takes over. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: An id that the agent repeats in its report.
                      type: string
                    removalPolicy:
                      description: The policy for resources that have no `removalPolicy` of their own.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    skipsWindow:
                      description: True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait for a window.
                      type: boolean
                    suspected:
                      description: The revision that this entry replaced while that revision was suspected of harming the node.
                      properties:
                        caught:
                          description: True if the harm showed while the change was being made or checked, and not only soon after it.
                          type: boolean
                        revision:
                          description: The revision that made the change.
                          type: string
                      required:
                      - revision
                      type: object
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  type: object
                type: array
              scans:
                description: A scan for updates for each config that selects the node and has `updates`, sorted by config.
                items:
                  description: A request to refresh the package index once, and from then on to report the pending updates.
                  properties:
                    config:
                      description: The HostConfig's name.
                      type: string
                    exclude:
                      description: The config's `updates.exclude`.
                      items:
                        type: string
                      type: array
                    id:
                      description: An id that changes with each round, and with the other fields. The agent repeats it in its report.
                      type: string
                    include:
                      description: The config's `updates.include`.
                      items:
                        type: string
                      type: array
                    purpose:
                      description: '`Report` (default) refreshes the index. `Round` also downloads the pending updates, and `Plan` does neither.'
                      enum:
                      - Report
                      - Round
                      - Plan
                      type: string
                    scope:
                      description: The config's `updates.scope`.
                      enum:
                      - Security
                      - All
                      type: string
                  required:
                  - config
                  - id
                  type: object
                type: array
            type: object
          status:
            description: What the node's agent last reported. This is not updated while the agent is down, which the HostConfig's status shows.
            properties:
              agent:
                description: The agent that wrote this status.
                properties:
                  format:
                    default: 0
                    description: The highest format of revisions and assignments that the agent understands.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  publicKey:
                    description: The age public key that secrets are encrypted to. The private key never leaves the host.
                    type: string
                  version:
                    default: ''
                    description: The agent's version.
                    type: string
                type: object
              conditions:
                description: The condition `Ready`, which is true if every config is Ready.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              configs:
                description: A report for each assignment and removal.
                items:
                  description: The state of one config on one node.
                  properties:
                    conditions:
                      description: The condition `Ready`, with `Drifted` in Audit or with assertions, and `Healthy` after a rollback. `lastTransitionTime` is reset for each new `id`.
                      items:
                        description: Condition contains details for one aspect of the current state of this API Resource.
                        properties:
                          lastTransitionTime:
                            description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                            format: date-time
                            type: string
                          message:
                            description: message is a human readable message indicating details about the transition. This may be an empty string.
                            type: string
                          observedGeneration:
                            description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                            format: int64
                            type: integer
                          reason:
                            description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                            type: string
                          status:
                            description: status of the condition, one of True, False, Unknown.
                            type: string
                          type:
                            description: type of condition in CamelCase or in foo.example.com/CamelCase.
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    drainWaitsFor:
                      description: Other work on the host that must finish first. The node is not drained until then.
                      type: string
                    enforcing:
                      description: The older revision that is still enforced, for example before a drain or after a rollback.
                      type: string
                    id:
                      default: ''
                      description: The id of the assignment or removal that this report is about.
                      type: string
                    name:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    needs:
                      description: The drain or reboot that the remaining work needs. This stays set after the node has been drained.
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    omitted:
                      description: How many entries were left out of each of these lists, to keep the status small.
                      properties:
                        plan:
                          description: Entries left out of `plan`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        resources:
                          description: Entries left out of `resources`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        skipped:
                          description: Entries left out of `skipped`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                      type: object
                    phase:
                      default: Applying
                      description: '`Applying`, `Waiting`, `Retrying`, `Failed`, `Conflict`, `Paused`, `Ready` or `Removed`.'
                      enum:
                      - Applying
                      - Waiting
                      - Retrying
                      - Failed
                      - Conflict
                      - Paused
                      - Ready
                      - Removed
                      type: string
                    plan:
                      description: What Enforce would do, in order, followed by the assertions that fail. Changes are listed in Audit, and while the node waits for a drain.
                      items:
                        description: A change that Enforce would make, or a failure that it would meet.
                        properties:
                          action:
                            default: ''
                            description: The action, such as `install 1.2`, `update content` or `restart`. An action starts with a fixed verb, which ends at the first space, comma or colon. The action is `fail` if the change would fail, `unknown` if it can't be predicted yet, and `does not hold` for a failed assertion.
                            type: string
                          detail:
                            description: Why the change would fail, what an unknown change depends on, or a caveat.
                            type: string
                          diff:
                            description: A unified diff, if one was requested. Only a world-readable file that uses no Secret has one.
                            type: string
                          disruption:
                            description: The drain or reboot that the change needs.
                            enum:
                            - Drain
                            - Reboot
                            type: string
                          found:
                            description: What the host has now. Left out if the resource is correct, and changes only because another does.
                            type: string
                          output:
                            description: The end of the output of the command that found the difference. Left out if the resource uses a Secret.
                            type: string
                          resource:
                            default: ''
                            description: The resource, such as `service:haproxy`.
                            type: string
                          rule:
                            description: The entry as written in the spec, if that differs from `resource`.
                            type: string
                          since:
                            description: The time since which the node has reported this change without a break.
                            format: date-time
                            type: string
                          wanted:
                            description: What the host should have instead.
                            type: string
                        type: object
                      type: array
                    resources:
                      description: The resources that are not Ready, with causes before the resources that they block. Ready resources that have a remark come last.
                      items:
                        description: A resource or health check that is not Ready, or that has a remark.
                        properties:
                          attempts:
                            description: The number of failures in a row.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          blockedBy:
                            description: The resource that this one waits for.
                            type: string
                          exitCode:
                            description: The exit code of a command that `kubectl hostconfig run` has started.
                            format: int32
                            type: integer
                          message:
                            default: ''
                            description: What is wrong, and what to do.
                            type: string
                          nextRetry:
                            description: The latest time at which the resource is tried again.
                            format: date-time
                            type: string
                          output:
                            description: The end of the failed command's output. Left out if the resource uses a Secret.
                            type: string
                          ready:
                            description: True if the resource is Ready, and this entry is only a remark.
                            type: boolean
                          reason:
                            default: ''
                            description: A fixed word for the cause. The troubleshooting guide lists them all.
                            type: string
                          resource:
                            default: ''
                            description: The resource, such as `file:/etc/motd` or `healthCheck:http`.
                            type: string
                        type: object
                      type: array
                    revision:
                      description: The revision of the assignment.
                      type: string
                    skipped:
                      description: The entries that `when` skips on this node, as written. In Enforce, only assertions are listed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              history:
                description: The latest changes and repairs, oldest first, with a line of JSON for each. `kubectl hostconfig history --node` shows them. The host's journal has the full history.
                type: string
              hook:
                description: The result of the hook that the spec has asked the node to run.
                properties:
                  failure:
                    description: Why the run has failed. Left out if it has succeeded.
                    type: string
                  id:
                    default: ''
                    description: The id of the run.
                    type: string
                type: object
              moreConfigs:
                description: The reports that don't fit in `configs` within the size limit, as a JSON list in gzip and base64.
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              omitted:
                description: How many entries were left out of all lists together, to keep the status small.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              omittedRetained:
                description: How many entries were left out of `retained`.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              platform:
                description: Facts about the host, which the agent collected when it started.
                properties:
                  arch:
                    default: ''
                    description: '`amd64` or `arm64`.'
                    type: string
                  container:
                    default: false
                    description: Whether the node is a container, and so shares a kernel with its host.
                    type: boolean
                  etcLasts:
                    default: false
                    description: Whether changes in /etc survive a reboot.
                    type: boolean
                  etcWritable:
                    default: false
                    description: Whether /etc can be written.
                    type: boolean
                  os:
                    default: ''
                    description: The id and version from os-release, such as `ubuntu 24.04`.
                    type: string
                  packageManager:
                    description: 'The package manager, if the host has one: `apt`, `dnf` or `dnf5`.'
                    type: string
                  releaseLocked:
                    description: Whether the package manager was locked to a release that gets no updates, when the agent started.
                    type: boolean
                  security:
                    description: 'The security module, if one is enabled: `AppArmor`, `SELinux` or `SELinux (permissive)`.'
                    type: string
                  stateLasts:
                    default: false
                    description: Whether the agent's state directory survives a reboot.
                    type: boolean
                  systemd:
                    description: 'How the agent reaches systemd, if systemd runs: `DBus` or `PrivateSocket`.'
                    type: string
                type: object
              repairs:
                description: The latest repairs of drift, oldest first.
                items:
                  description: A repair of drift.
                  properties:
                    action:
                      description: What was done.
                      type: string
                    config:
                      description: The config that declares the resource.
                      type: string
                    resource:
                      description: The resource, such as `file:/etc/motd`.
                      type: string
                    sequence:
                      description: The number of the repair on this node, from 1.
                      format: int64
                      minimum: 0.0
                      type: integer
                    time:
                      description: When the change was made.
                      format: date-time
                      type: string
                  required:
                  - action
                  - config
                  - resource
                  - sequence
                  - time
                  type: object
                type: array
              retained:
                description: Resources that configs have left on the host, and that no config manages now.
                items:
                  description: A resource that was left on the host.
                  properties:
                    config:
                      default: ''
                      description: The config that last managed the resource.
                      type: string
                    message:
                      description: Why Revert left the resource on the host, if Revert was tried.
                      type: string
                    resource:
                      default: ''
                      description: The resource, such as `package:haproxy`.
                      type: string
                  type: object
                type: array
              summary:
                default: ''
                description: The numbers of Ready and assigned configs, such as `2/3`.
                type: string
              updates:
                description: A report for each finished scan for updates. `kubectl hostconfig updates` shows them.
                items:
                  description: The updates that are pending on a node, according to the package index of its last scan.
                  properties:
                    config:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    id:
                      default: ''
                      description: The id of the scan that this report is about.
                      type: string
                    packages:
                      description: A line for each package, with its name, its installed version or `-`, the new version, and any reason why patching skips it.
                      type: string
                    platform:
                      default: ''
                      description: The OS release and architecture, such as `debian 12 amd64`.
                      type: string
                    problem:
                      description: Why the list may be incomplete, for example because a repository can't be reached.
                      type: string
                    reboot:
                      description: Why the host needs a reboot, if it does.
                      type: string
                    stale:
                      description: The services that still use a program or a library that has been replaced.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HostState
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch]}
  # The admission policy narrows this to one node.
  - {apiGroups: [hostconfig.dev], resources: [hoststates/status], verbs: [patch]}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostconfig-controller
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  # It deletes only the temporary configs of the plugin's `plan`, `run` and `reboot`.
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs/status], verbs: [patch]}
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # To tell the deletion of a config from that of its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [hostconfigs.hostconfig.dev]
    verbs: [get]
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostconfig-controller
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostconfig-controller}
subjects:
  - {kind: ServiceAccount, name: hostconfig-controller, namespace: "hostconfig"}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get]}
  # The agent has the API server connect to kubelet's port. The admission policy narrows this to the agent's own pod.
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
---
# Source: hostconfig/templates/agent-rbac.yaml
# Kubelet's Lease shows that it has reached the API server since a restart.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-agent
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [configmaps, pods, secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [hostconfig-controller-key], verbs: [get]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, delete]}
  # For the hooks of a drain.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostconfig-controller], verbs: [get, update]}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}
---
# Source: hostconfig/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-agent
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-agent}
subjects:
  - {kind: ServiceAccount, name: hostconfig-agent, namespace: "hostconfig"}

---
# Source: hostconfig/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostconfig-controller}
subjects:
  - {kind: ServiceAccount, name: hostconfig-controller, namespace: "hostconfig"}

---
# Source: hostconfig/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hostconfig-agent
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  updateStrategy:
    # Never a surge: a host has one writer.
    rollingUpdate: {maxUnavailable: 34%, maxSurge: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hostconfig
      app.kubernetes.io/instance: "hostconfig"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostconfig
        app.kubernetes.io/instance: "hostconfig"
        app.kubernetes.io/component: agent
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: hostconfig-agent
      hostPID: true
      # The agent must run before the CNI, so it uses the node's network and resolver.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      priorityClassName: "system-node-critical"
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      containers:
        - name: agent
          image: "hostconfig:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/hostconfig-agent]
          args:
            - run
            - --log-format=text
            - --probe-address=127.0.0.1:9732
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: HOSTCONFIG_DOWNLOAD_PROXY
              value: ""
            - {name: HOSTCONFIG_DOWNLOAD_NO_PROXY, value: ""}
            - {name: HOSTCONFIG_DOWNLOAD_CA, value: ""}
            - {name: HOSTCONFIG_DOWNLOAD_MAX_BYTES, value: "2147483648"}
            - {name: HOSTCONFIG_DOWNLOAD_TIMEOUT, value: "30m"}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /healthz}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9732, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 5m
              memory: 24Mi

---
# Source: hostconfig/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostconfig-controller
  namespace: "hostconfig"
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: hostconfig
      app.kubernetes.io/instance: "hostconfig"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostconfig
        app.kubernetes.io/instance: "hostconfig"
        app.kubernetes.io/component: controller
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: hostconfig-controller
      priorityClassName: "system-cluster-critical"
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      hostNetwork: false
      enableServiceLinks: false
      tolerations:
        # Only the controller lifts these, so it must be able to run where every node has them.
        - {key: hostconfig.dev/not-ready, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hostconfig
                    app.kubernetes.io/instance: "hostconfig"
                    app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "hostconfig:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/hostconfig-controller]
          args:
            - --probe-address=[::]:9731
            - --log-format=text
            - --drain-max-concurrent=1
            - --drain-timeout=15m
            - --drain-retry-after=5m
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: HOSTCONFIG_AGENT_PODS
              value: app.kubernetes.io/name=hostconfig,app.kubernetes.io/instance=hostconfig,app.kubernetes.io/component=agent
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: probes, containerPort: 9731}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi

---
# Source: hostconfig/templates/flow-schema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: hostconfig-controller
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: hostconfig-controller, namespace: "hostconfig"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["hostconfig"]

---
# Source: hostconfig/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  # The defaults are written out, or Argo CD would see a difference for ever.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [hostconfig.dev], apiVersions: ["*"], operations: [UPDATE], resources: [hoststates/status], scope: "*"}
      - {apiGroups: [""], apiVersions: ["*"], operations: [CONNECT], resources: [pods/proxy], scope: "*"}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:hostconfig:hostconfig-agent'
  validations:
    - expression: >-
        request.operation != 'CONNECT' ||
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) == [request.name.split(':')[0]]
      message: an agent may probe only the ports of its own pod
      reason: Forbidden
    - expression: >-
        request.operation == 'CONNECT' ||
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: an agent may write only the status of its own node's HostState
      reason: Forbidden
---
# Source: hostconfig/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hostconfig-agent
  labels:
    app.kubernetes.io/name: hostconfig
    app.kubernetes.io/instance: "hostconfig"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: hostconfig-agent
  validationActions: [Deny]
