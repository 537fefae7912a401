-- Synthetic documents, since pgbench's own tables hold nothing to TOAST.
create table documents (id bigserial primary key, body text, details jsonb, readings bytea);

-- Words are drawn by rank, so that a few are common and most are rare, as in prose.
create function word() returns text volatile language sql as $$
    select ('{the,of,and,to,a,in,is,that,for,it,was,on,with,as,be,by,at,this,not,from,or,have,an,
        we,are,but,they,which,you,were,all,has,their,will,one,been,if,more,when,would,there,after,
        order,customer,delivery,account,invoice,payment,request,team,report,service,price,week,
        change,support,product,address,return,number,warehouse,schedule,contract,balance,review,
        before,because,should,already,again,between,during,without,another,several,following,
        received,arrived,expected,confirmed,delayed,replaced,approved,cancelled,updated,shipped,
        missing,damaged,correct,available,previous,monthly,urgent,original,complete,separate,
        package,refund,carrier,supplier,manager,discount,quantity,message,morning,quarter,region,
        estimate,signature,warranty,inventory,complaint,attachment,department,agreement,shipment,
        please,thanks,however,perhaps,usually,yesterday,tomorrow,immediately,unfortunately,finally,
        check,send,call,explain,arrange,include,compare,forward,collect,measure,prepare,consider,
        pallet,customs,freight,barcode,receipt,deposit,surcharge,courier,manifest,insurance,ledger
    }'::text[])[floor(160 ^ random())::int]
$$;

create function prose(sentences int) returns text volatile language sql as $$
    select string_agg(
               initcap(word()) || ' '
               || (select string_agg(word(), ' ') from generate_series(1, 6 + n * 7 % 13)) || '.',
               ' ')
      from generate_series(1, sentences) n
$$;

create function purchase(items int) returns jsonb volatile language sql as $$
    select jsonb_build_object(
               'reference', md5(random()::text)::uuid,
               'status', (array['open', 'paid', 'shipped'])[1 + floor(random() * 3)::int],
               'note', prose(1),
               'items', jsonb_agg(jsonb_build_object(
                   'sku', 'SKU-' || lpad(floor(random() * 5000)::text, 6, '0'),
                   'description', word() || ' ' || word() || ' ' || word(),
                   'quantity', 1 + floor(random() * 9),
                   'unit_price', round((random() * 200)::numeric, 2),
                   'currency', 'EUR',
                   'in_stock', random() < 0.9)))
      from generate_series(1, items)
$$;

-- Packed sensor records: a time, a device, a slowly changing level and a status word.
create function readings(records int) returns bytea volatile language sql as $$
    select string_agg(
               int8send(1700000000 + n::int8 * 15) || int4send(n % 4)
               || int4send((2000 + 300 * sin(n / 40.0) + random() * 6)::int) || int8send(1), '')
      from generate_series(1, records) n
$$;
