use std::{
    collections::VecDeque,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    sync::Mutex,
};

/// A loopback port that stays free for this test, even while its server restarts.
pub fn free_port() -> u16 {
    // Holding the UDP port of the same number keeps other tests, in any process, from picking it.
    static RESERVED: Mutex<VecDeque<UdpSocket>> = Mutex::new(VecDeque::new());
    let mut reserved = RESERVED.lock().unwrap();
    reserved.truncate(200);
    // Below the range from which the system numbers outgoing connections.
    let candidates = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(1000);
    for port in candidates {
        if let Ok(reservation) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))
            && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        {
            reserved.push_front(reservation);
            return port;
        }
    }
    panic!("no free port on loopback")
}
