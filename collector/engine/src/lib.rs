//! Counters to rates, rates to symptoms, symptoms to incidents.
