# For snmp_exporter 0.21. The columns that fabricscope polls, at its size of GETBULK, with no look-ups of names.
switch:
  max_repetitions: 50
  walk:
    - 1.3.6.1.2.1.2.2.1.7
    - 1.3.6.1.2.1.2.2.1.8
    - 1.3.6.1.2.1.2.2.1.13
    - 1.3.6.1.2.1.2.2.1.19
    - 1.3.6.1.2.1.10.7.2.1
    - 1.3.6.1.2.1.31.1.1.1.6
    - 1.3.6.1.2.1.31.1.1.1.7
    - 1.3.6.1.2.1.31.1.1.1.10
    - 1.3.6.1.2.1.31.1.1.1.11
    - 1.3.6.1.2.1.31.1.1.1.15
    - 1.3.6.1.4.1.30065.3
  metrics:
    - {name: ifAdminStatus, oid: 1.3.6.1.2.1.2.2.1.7, type: gauge, indexes: &port [{labelname: ifIndex, type: gauge}]}
    - {name: ifOperStatus, oid: 1.3.6.1.2.1.2.2.1.8, type: gauge, indexes: *port}
    - {name: ifHighSpeed, oid: 1.3.6.1.2.1.31.1.1.1.15, type: gauge, indexes: *port}
    - {name: ifInDiscards, oid: 1.3.6.1.2.1.2.2.1.13, type: counter, indexes: *port}
    - {name: ifOutDiscards, oid: 1.3.6.1.2.1.2.2.1.19, type: counter, indexes: *port}
    - {name: dot3StatsFCSErrors, oid: 1.3.6.1.2.1.10.7.2.1.3, type: counter, indexes: *port}
    - {name: dot3StatsSymbolErrors, oid: 1.3.6.1.2.1.10.7.2.1.18, type: counter, indexes: *port}
    - {name: ifHCInOctets, oid: 1.3.6.1.2.1.31.1.1.1.6, type: counter, indexes: *port}
    - {name: ifHCInUcastPkts, oid: 1.3.6.1.2.1.31.1.1.1.7, type: counter, indexes: *port}
    - {name: ifHCOutOctets, oid: 1.3.6.1.2.1.31.1.1.1.10, type: counter, indexes: *port}
    - {name: ifHCOutUcastPkts, oid: 1.3.6.1.2.1.31.1.1.1.11, type: counter, indexes: *port}
    - name: pfcRequests
      oid: 1.3.6.1.4.1.30065.3.11.1.1.1.3
      type: counter
      indexes: &priority [{labelname: ifIndex, type: gauge}, {labelname: priority, type: gauge}]
    - {name: pfcIndications, oid: 1.3.6.1.4.1.30065.3.11.1.1.1.4, type: counter, indexes: *priority}
    - {name: ingressDrops, oid: 1.3.6.1.4.1.30065.3.6.1.1.1.3, type: counter, indexes: *priority}
