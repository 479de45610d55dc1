// Two NICs with no hardware behind them, so that a real kernel encodes what QEMU's devices lack: a ConnectX's
// statistics, the standard counter groups, DCB, and a module read by page and as a flat image.
// guest.py writes dumps.h from the corpus.

#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/module.h>
#include <net/dcbnl.h>

#include "dumps.h"

static void connectx_info(struct net_device *dev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, "mlx5_core");
	strscpy(info->fw_version, "28.41.1000");
}

static int count(struct net_device *dev, int set)
{
	return set == ETH_SS_STATS ? ARRAY_SIZE(values) : -EOPNOTSUPP;
}

static void strings(struct net_device *dev, u32 set, u8 *to)
{
	memcpy(to, names, sizeof(names));
}

static void statistics(struct net_device *dev, struct ethtool_stats *request, u64 *to)
{
	memcpy(to, values, sizeof(values));
}

static int by_page(struct net_device *dev, const struct ethtool_module_eeprom *page, struct netlink_ext_ack *ack)
{
	u32 at = 128 * page->page + page->offset;

	if (at + page->length > sizeof(cmis))
		return -EINVAL;
	memcpy(page->data, cmis + at, page->length);
	return page->length;
}

static int pfc(struct net_device *dev, struct ieee_pfc *settings)
{
	settings->pfc_cap = 8;
	settings->pfc_en = BIT(3) | BIT(4);
	return 0;
}

static int flat_info(struct net_device *dev, struct ethtool_modinfo *info)
{
	info->type = ETH_MODULE_SFF_8636;
	info->eeprom_len = sizeof(sff8636);
	return 0;
}

static int flat(struct net_device *dev, struct ethtool_eeprom *range, u8 *to)
{
	memcpy(to, sff8636 + range->offset, range->len);
	return 0;
}

static int fec_mode(struct net_device *dev, struct ethtool_fecparam *mode)
{
	mode->fec = mode->active_fec = ETHTOOL_FEC_RS;
	return 0;
}

static void fec(struct net_device *dev, struct ethtool_fec_stats *stats)
{
	stats->corrected_blocks.lanes[0] = 100;
	stats->corrected_blocks.lanes[1] = 23;
	stats->uncorrectable_blocks.total = 4;
	stats->corrected_bits.total = 5000000000;
}

static void pause_mode(struct net_device *dev, struct ethtool_pauseparam *mode)
{
	mode->rx_pause = mode->tx_pause = 1;
}

static void pause(struct net_device *dev, struct ethtool_pause_stats *stats)
{
	stats->rx_pause_frames = 11;
	stats->tx_pause_frames = 12;
}

static void mac(struct net_device *dev, struct ethtool_eth_mac_stats *stats)
{
	stats->FramesReceivedOK = 21;
	stats->FramesTransmittedOK = 22;
	stats->OctetsReceivedOK = 23;
	stats->OctetsTransmittedOK = 24;
	stats->FrameCheckSequenceErrors = 25;
}

static void phy(struct net_device *dev, struct ethtool_eth_phy_stats *stats)
{
	stats->SymbolErrorDuringCarrier = 31;
}

static void downs(struct net_device *dev, struct ethtool_link_ext_stats *stats)
{
	stats->link_down_events = 41;
}

static int link(struct net_device *dev, struct ethtool_link_ksettings *settings)
{
	settings->base.speed = SPEED_400000;
	return 0;
}

static netdev_tx_t discard(struct sk_buff *packet, struct net_device *dev)
{
	dev_kfree_skb(packet);
	return NETDEV_TX_OK;
}

static const struct ethtool_ops connectx = {
	.get_drvinfo = connectx_info,
	.get_sset_count = count,
	.get_strings = strings,
	.get_ethtool_stats = statistics,
	.get_module_eeprom_by_page = by_page,
	.get_link_ksettings = link,
	.get_fecparam = fec_mode,
	.get_fec_stats = fec,
};

static const struct ethtool_ops unknown = {
	.get_module_info = flat_info,
	.get_module_eeprom = flat,
	.get_fecparam = fec_mode,
	.get_fec_stats = fec,
	.get_pauseparam = pause_mode,
	.get_pause_stats = pause,
	.get_eth_mac_stats = mac,
	.get_eth_phy_stats = phy,
	.get_link_ext_stats = downs,
};

static const struct net_device_ops device = { .ndo_start_xmit = discard };
static const struct dcbnl_rtnl_ops dcb = { .ieee_getpfc = pfc };

static int add(const char *name, const struct ethtool_ops *ethtool, const struct dcbnl_rtnl_ops *bridging)
{
	struct net_device *dev = alloc_netdev(0, name, NET_NAME_USER, ether_setup);

	if (!dev)
		return -ENOMEM;
	dev->netdev_ops = &device;
	dev->ethtool_ops = ethtool;
	dev->dcbnl_ops = bridging;
	eth_hw_addr_random(dev);
	return register_netdev(dev);
}

static int __init start(void)
{
	return add("connectx", &connectx, &dcb) ?: add("unknown", &unknown, NULL);
}

module_init(start);
MODULE_LICENSE("Apache-2.0");
MODULE_DESCRIPTION("NICs for fabricscope's tests");
