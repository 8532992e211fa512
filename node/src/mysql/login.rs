//! From a TCP connection to an authenticated session.

use std::{io, time::Duration};

use aws_lc_rs::{
    digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, digest},
    rsa::{OAEP_SHA1_MGF1SHA1, OaepPublicEncryptingKey, PublicEncryptingKey},
};
use lontra_codec::{Cursor, Malformed};
use lontra_shared::config::{MysqlUrl, TlsMode};
use rustls::pki_types::{ServerName, SubjectPublicKeyInfoDer, pem::PemObject};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::{error, tls, wire::Wire};
use crate::{Fault, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(5);

const SSL: u32 = 1 << 11;
/// Matched rows are counted, not changed ones; protocol 4.1 and its authentication; transactions;
/// several statements and results in a query; plugins; results that end in an OK packet.
/// `LOAD DATA LOCAL` is left out, so no server can ask for a file.
const CAPABILITIES: u32 = 1 << 1 | 1 << 9 | 1 << 15 | 1 << 13 | 3 << 16 | 1 << 19 | 1 << 24;
const UTF8MB4_GENERAL_CI: u8 = 45;

const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const NATIVE: &[u8] = b"mysql_native_password";

enum Failure {
    Io(io::Error),
    Protocol,
    Fault(Fault),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Malformed> for Failure {
    fn from(_: Malformed) -> Self {
        Self::Protocol
    }
}

pub async fn login(url: &MysqlUrl, peer: &str) -> Result<Wire> {
    let outcome = tokio::time::timeout(TIMEOUT, handshake(url, peer)).await;
    let timed_out = |_| Err(io::Error::from(io::ErrorKind::TimedOut).into());
    outcome.unwrap_or_else(timed_out).map_err(|failure| match failure {
        Failure::Io(error) => error::from_io(peer, &error),
        Failure::Protocol => error::not_mysql(peer),
        Failure::Fault(fault) => fault,
    })
}

async fn handshake(url: &MysqlUrl, peer: &str) -> Result<Wire, Failure> {
    let socket = TcpStream::connect((url.host.as_str(), url.port)).await?;
    socket.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    let mut wire = Wire::new(socket);
    let (offered, nonce) = greeting(reply(&mut wire, peer).await?)?;

    let is_secure = offered & SSL != 0 && url.tls.mode != TlsMode::Disabled;
    if !is_secure && url.tls.mode >= TlsMode::Required {
        let remedy = "turn TLS on at the server, or lower ssl-mode in the data source's URL";
        return Err(Failure::Fault(Fault::halt(format!("{peer} does not offer TLS"), remedy)));
    }
    let capabilities = CAPABILITIES | if is_secure { SSL } else { 0 };
    let mut hello = [capabilities.to_le_bytes(), (1_u32 << 30).to_le_bytes()].concat();
    hello.push(UTF8MB4_GENERAL_CI);
    hello.resize(32, 0);
    if is_secure {
        let connector = tls::connector(&url.tls).map_err(Failure::Fault)?;
        let name = ServerName::try_from(url.host.clone()).map_err(io::Error::other)?;
        wire.send(&hello, &[]).await?;
        wire = wire.secure(connector, name).await?;
    }

    let password = url.password.reveal().as_bytes();
    let proof = sha2_proof(password, &nonce);
    let account = [url.user.as_bytes(), &[0, proof.len() as u8], &proof, CACHING_SHA2, &[0]];
    wire.send(&hello, &account.concat()).await?;
    authenticate(&mut wire, peer, password, nonce, is_secure).await?;
    Ok(wire)
}

/// The capabilities that the server offers, and its nonce.
fn greeting(packet: &[u8]) -> Result<(u32, Vec<u8>), Failure> {
    let mut cursor = Cursor(packet);
    let (protocol, _version, _id) = (cursor.byte()?, cursor.nul_terminated()?, cursor.take(4)?);
    let (first, _filler, low) = (cursor.take(8)?, cursor.byte()?, cursor.uint(2)?);
    let (_status, high, _reserved) = (cursor.take(3)?, cursor.uint(2)?, cursor.take(11)?);
    let offered = (high << 16 | low) as u32;
    if protocol != 10 || offered & CAPABILITIES != CAPABILITIES {
        return Err(Failure::Protocol);
    }
    Ok((offered, [first, cursor.take(12)?].concat()))
}

async fn reply<'w>(wire: &'w mut Wire, peer: &str) -> Result<&'w [u8], Failure> {
    match wire.packet().await? {
        packet @ [0xff, ..] => Err(Failure::Fault(error::from_packet(peer, packet))),
        packet => Ok(packet),
    }
}

async fn authenticate(
    wire: &mut Wire,
    peer: &str,
    password: &[u8],
    mut nonce: Vec<u8>,
    is_secure: bool,
) -> Result<(), Failure> {
    const CACHED: u8 = 3;
    const NOT_CACHED: u8 = 4;
    const REQUEST_PUBLIC_KEY: u8 = 2;
    let terminated = [password, &[0]].concat();
    loop {
        let answer = match reply(wire, peer).await? {
            [0, ..] => return Ok(()),
            [1, CACHED] => continue,
            [1, NOT_CACHED] if is_secure => terminated.clone(),
            [1, NOT_CACHED] => vec![REQUEST_PUBLIC_KEY],
            [1, pem @ ..] => encrypt(&xor(&terminated, &nonce), pem).ok_or(Failure::Protocol)?,
            [0xfe, switch @ ..] => {
                let mut cursor = Cursor(switch);
                let plugin = cursor.nul_terminated()?;
                nonce = cursor.take(20).unwrap_or_default().to_vec();
                match plugin {
                    CACHING_SHA2 => sha2_proof(password, &nonce),
                    NATIVE => proof(&SHA1, password, |twice| [&nonce, twice].concat()),
                    other => return Err(unsupported_plugin(peer, other)),
                }
            }
            _ => return Err(Failure::Protocol),
        };
        wire.send(&[], &answer).await?;
    }
}

fn unsupported_plugin(peer: &str, plugin: &[u8]) -> Failure {
    Failure::Fault(Fault::halt(
        format!("{peer} asks for {} authentication", plugin.escape_ascii()),
        "check the user's name, and that the account is IDENTIFIED WITH caching_sha2_password",
    ))
}

fn sha2_proof(password: &[u8], nonce: &[u8]) -> Vec<u8> {
    proof(&SHA256, password, |twice| [twice, nonce].concat())
}

/// The password's hash, masked by a hash of the nonce and of what the server stores.
fn proof(hash: &'static Algorithm, password: &[u8], salt: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    if password.is_empty() {
        return Vec::new();
    }
    let once = digest(hash, password);
    xor(once.as_ref(), digest(hash, &salt(digest(hash, once.as_ref()).as_ref())).as_ref())
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

fn encrypt(secret: &[u8], public_key_pem: &[u8]) -> Option<Vec<u8>> {
    let der = SubjectPublicKeyInfoDer::from_pem_slice(public_key_pem).ok()?;
    let key = OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&der).ok()?).ok()?;
    let mut encrypted = vec![0; key.ciphertext_size()];
    key.encrypt(&OAEP_SHA1_MGF1SHA1, secret, &mut encrypted, None).ok()?;
    Some(encrypted)
}
