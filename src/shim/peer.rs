//! Tells whether a connection on loopback comes from the user who runs the shim.
//!
//! Linux names the owner of a socket through `sock_diag(7)`, in microseconds. Reading
//! `/proc/net/tcp` would cost each connection milliseconds.

use std::net::SocketAddr;

/// Whether this system tells. Some sandboxes that pass for Linux do not.
pub fn can_tell(listening: SocketAddr) -> bool {
    let mut nobody = listening;
    nobody.set_port(0);
    is_own_user(listening, nobody)
}

#[cfg(not(target_os = "linux"))]
pub fn is_own_user(_client: SocketAddr, _server: SocketAddr) -> bool {
    false
}

/// Whether our user owns the socket at `client` that is connected to `server`.
#[cfg(target_os = "linux")]
pub fn is_own_user(client: SocketAddr, server: SocketAddr) -> bool {
    linux::owner(client, server) == Some(nix::unistd::geteuid().as_raw())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::{IpAddr, SocketAddr};

    use rustix::net::{
        AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send,
        socket_with,
    };

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    /// The size of an `nlmsghdr` and an `inet_diag_req_v2`.
    const REQUEST_SIZE: u32 = 72;
    /// Where an `nlmsghdr` and an `inet_diag_msg` have the fields that are read.
    const TYPE_AT: usize = 4;
    const REMOTE_PORT_AT: usize = 22;
    const USER_AT: usize = 80;
    const INODE_AT: usize = 84;

    pub fn owner(local: SocketAddr, remote: SocketAddr) -> Option<u32> {
        let (flags, protocol) = (SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG));
        let kernel =
            socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, protocol).ok()?;
        send(&kernel, &request(local, remote), SendFlags::empty()).ok()?;
        // The kernel has answered by the time that `send` returns.
        let mut reply = [0; INODE_AT + 4];
        recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;
        // In want of the connection, the kernel describes a listener on the same port. A socket
        // that its owner has closed has no inode, and reads as root's.
        let is_that_socket = reply[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes())
            && reply[REMOTE_PORT_AT..].starts_with(&remote.port().to_be_bytes())
            && reply[INODE_AT..] != [0; 4];
        reply[USER_AT..].first_chunk().filter(|_| is_that_socket).copied().map(u32::from_ne_bytes)
    }

    fn request(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
        let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let family = u8::try_from(family.as_raw()).unwrap_or_default();
        let (sequence_and_sender, any_state, any_interface, no_cookie) =
            ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
        [
            &REQUEST_SIZE.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST.to_ne_bytes(),
            &sequence_and_sender,
            &[family, IPPROTO_TCP, 0, 0],
            &any_state,
            &local.port().to_be_bytes(),
            &remote.port().to_be_bytes(),
            &padded(local.ip()),
            &padded(remote.ip()),
            &any_interface,
            &no_cookie,
        ]
        .concat()
    }

    fn padded(address: IpAddr) -> [u8; 16] {
        match address {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(address) => address.octets(),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_a_socket_that_our_user_holds_open_is_ours() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [server, unconnected] = listeners.each_ref().map(|it| it.local_addr().unwrap());
        let client = TcpStream::connect(server).unwrap();
        let address = client.local_addr().unwrap();
        assert!(can_tell(server) && is_own_user(address, server));
        assert!(!is_own_user(unconnected, server));
        drop(client);
        assert!(!is_own_user(address, server));
    }
}
