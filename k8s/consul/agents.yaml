apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: consul-agent
spec:
  minReadySeconds: 15
  selector:
    matchLabels: {app.kubernetes.io/name: consul-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: consul-agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A skill can only register on a node that has an agent.
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: consul
          image: hashicorp/consul
          command: [consul]
          args:
            - agent
            - -node=$(NODE_NAME)
            - -advertise=$(POD_IP)
            - -data-dir=/consul/data
            - -config-file=/etc/consul/consul.hcl
            - -config-file=/etc/consul-secrets/secrets.hcl
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: http, containerPort: 8500}
            - {name: gossip-tcp, containerPort: 8301}
            - {name: gossip-udp, containerPort: 8301, protocol: UDP}
          readinessProbe:
            # Not the leader's presence: an agent must take heartbeats while the servers are away.
            tcpSocket: {port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /consul/data}
            - {name: config, mountPath: /etc/consul}
            - {name: secrets, mountPath: /etc/consul-secrets}
      volumes:
        # Skills register again when an agent comes back empty.
        - {name: data, emptyDir: {}}
        - {name: config, configMap: {name: consul}}
        - {name: secrets, secret: {secretName: consul-agent}}
---
apiVersion: v1
kind: Service
metadata:
  name: consul-agent
spec:
  # A registration and its heartbeat belong to one agent, so each pod reaches only its own node's.
  internalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: consul-agent}
  ports:
    - {name: http, port: 8500}
